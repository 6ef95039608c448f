"""Opens a PostgreSQL login through either database adapter."""

import json
from contextlib import contextmanager
from functools import cache
from uuid import uuid4

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from memory_promotion.adapters.postgres.data_api_database import DataApiDatabase
from memory_promotion.adapters.postgres.migrations import migrate_database
from memory_promotion.adapters.postgres.psycopg_database import PsycopgDatabase
from memory_promotion.repositories.database import Repository
from tests.support.data_api.server import (
    CLUSTER_ARN,
    ClusterState,
    build_secret_arn,
    create_data_api_client,
    serve_data_api,
)

ADAPTERS = ("psycopg", "data_api")


class DataApiDouble:
    """A running Data API double, with its boto3 client and its `ClusterState`."""

    def __init__(self, logins, cluster, client):
        self._logins = logins
        self.cluster = cluster
        self.client = client

    def register_login(self, conninfo):
        """Return the Data API request arguments that select `conninfo`."""
        arn = build_secret_arn(uuid4().hex)
        self._logins[arn] = conninfo
        return {"resourceArn": CLUSTER_ARN, "secretArn": arn}

    def create_adapter(self, conninfo, **options):
        secret_arn = self.register_login(conninfo)["secretArn"]
        database_name = conninfo_to_dict(conninfo)["dbname"]
        return DataApiDatabase(self.client, CLUSTER_ARN, secret_arn, database_name, **options)


@contextmanager
def run_data_api():
    logins = {}
    cluster = ClusterState()
    with serve_data_api(logins, cluster) as url:
        yield DataApiDouble(logins, cluster, create_data_api_client(url))


@contextmanager
def open_database(adapter, conninfo):
    if adapter == "psycopg":
        with PsycopgDatabase(conninfo) as database:
            yield database
    else:
        with run_data_api() as data_api:
            yield data_api.create_adapter(conninfo)


def create_empty_database(admin_login):
    """Create a database and return its connection string. It is deleted with the test cluster."""
    return _copy_database(admin_login, "template1")


def create_migrated_database(admin_login, embedder):
    """Like `create_empty_database`, but copy a template that is migrated once for each embedder."""
    return _copy_database(admin_login, _create_template(admin_login, embedder.name, embedder.dimensions))


@cache
def _create_template(admin_login, embedder_name, dimensions):
    conninfo = create_empty_database(admin_login)
    with open_database("psycopg", conninfo) as database:
        migrate_database(database, embedder_name, dimensions)
    return conninfo_to_dict(conninfo)["dbname"]


def _copy_database(admin_login, template_name):
    name = f"test_{uuid4().hex}"
    with psycopg.connect(admin_login, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} TEMPLATE {template_name}")
    return make_conninfo(admin_login, dbname=name)


@contextmanager
def open_writer_transaction(runtime, access=None):
    with psycopg.connect(runtime.logins.app) as connection, connection.transaction(force_rollback=True):
        if access:
            connection.execute("SELECT memory.set_writer_context(%s)", [json.dumps(vars(access))])
        yield connection


def call_routine(database, routine, access, /, **arguments):
    """Return the raw rows of `routine`."""
    return Repository(database, access)._call_routine(routine, **arguments)
