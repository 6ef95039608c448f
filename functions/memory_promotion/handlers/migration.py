"""The custom resource that migrates the database during a deployment. Only it has the master secret."""

import json
from typing import Any

import httpx
from botocore.session import Session

from memory_promotion.adapters.aws.telemetry import build_error_fields
from memory_promotion.adapters.postgres.migrations import allow_logins, migrate_database
from memory_promotion.bootstrap.deployed import DeployedService
from memory_promotion.bootstrap.models import choose_embedder, create_bedrock_client_factory
from memory_promotion.bootstrap.settings import MigrationSettings, ModelSettings, load_env_settings
from memory_promotion.wiring import MIGRATION_FUNCTION


def handle(event: dict[str, Any], context: Any) -> list[str] | None:
    """Migrate the database. An operator sends an empty `event` to upgrade a restored database."""
    if not event:
        return _apply_migrations(DeployedService(MIGRATION_FUNCTION.timeout))
    # A new physical id would make CloudFormation delete the old resource.
    response = {key: event[key] for key in ("StackId", "RequestId", "LogicalResourceId")}
    response |= {"PhysicalResourceId": "schema", "Status": "SUCCESS"}
    try:
        if event["RequestType"] != "Delete" and not _is_rollback(event):
            print(json.dumps({"applied": _apply_migrations(DeployedService(MIGRATION_FUNCTION.timeout))}))
    except Exception as error:  # noqa: BLE001
        # CloudFormation would otherwise wait for a response until its timeout.
        error_fields = build_error_fields(error)
        print(json.dumps(error_fields))
        response |= {"Status": "FAILED", "Reason": error_fields["errorMessage"] or error_fields["errorType"]}
    # The URL is signed for a request without a content type.
    with httpx.Client(transport=httpx.HTTPTransport(retries=5), timeout=30) as client:
        client.put(event["ResponseURL"], content=json.dumps(response)).raise_for_status()
    return None


def _is_rollback(event: dict[str, Any]) -> bool:
    """Return whether `event` lowers the `Migrations` count, as a stack rollback does.

    A rollback keeps the newer schema. The older code would reject that schema, and so block the rollback.
    """
    previous_migration_count = event.get("OldResourceProperties", {}).get("Migrations", 0)
    return int(event["ResourceProperties"]["Migrations"]) < int(previous_migration_count)


def _apply_migrations(service: DeployedService) -> list[str]:
    database = service.create_database(load_env_settings(MigrationSettings).admin_secret_arn)
    # Only the embedder's name and dimensions are read, so it needs no API key and no IAM permission.
    embedder = choose_embedder(load_env_settings(ModelSettings), create_bedrock_client_factory(Session()))
    applied_migrations = migrate_database(database, embedder.name, embedder.dimensions)
    secret_arns = (service.settings.app_secret_arn, service.settings.jobs_secret_arn)
    logins = [json.loads(service.read_secret(arn)) for arn in secret_arns]
    allow_logins(database, {login["username"]: login["password"] for login in logins})
    return applied_migrations
