"""Reads and writes the stored fixture: an earlier release's database, artifacts and API responses."""

import gzip
import hashlib
import json
from pathlib import Path

from memory_promotion.assets import SQL_DIRECTORY

FIXTURE_DIRECTORY = Path(__file__).parent.parent / "fixtures" / "stored"


def compute_migration_digests():
    """Hash each migration with normalized line endings, since Git may convert them."""
    return {
        path.name: hashlib.sha256(path.read_text("utf-8").encode()).hexdigest()
        for path in sorted(SQL_DIRECTORY.glob("migrations/*.sql"))
    }


def read_fixture(name):
    return json.loads(gzip.decompress((FIXTURE_DIRECTORY / f"{name}.json.gz").read_bytes()))


def write_fixture(output_directory, name, value):
    content = gzip.compress(json.dumps(value, indent=1).encode(), mtime=0)
    (output_directory / f"{name}.json.gz").write_bytes(content)


def replay_request(tenant, request):
    """Send the recorded `request`, which has token claims in `as`, a `path`, and a `body` if it is a POST."""
    caller = tenant.make_caller(**request["as"])
    if "body" in request:
        return caller.post(request["path"], **request["body"])
    return caller.get(request["path"])
