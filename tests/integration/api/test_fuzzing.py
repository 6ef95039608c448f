"""Fuzzing of the API with schemathesis, from openapi.json. Set FUZZ_REQUESTS=10000 for a long run."""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import pytest

from memory_promotion.domain.identity import Permission
from memory_promotion.handlers import api
from memory_promotion.wiring import ROUTES
from scripts.write_openapi import render_openapi
from tests.support.api.owner_data import DataOwner
from tests.support.api.samples import SAMPLE_VALUES

MIN_REQUEST_COUNT = int(os.environ.get("FUZZ_REQUESTS", 0))
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
QUICK_RUN_OPTIONS = ["--phases=fuzzing", "--max-examples=4", "--seed=1"]
LONG_RUN_OPTIONS = ["--phases=coverage,fuzzing", f"--max-examples={MIN_REQUEST_COUNT // len(ROUTES)}"]


def build_schemathesis_config(owner, caller, erasure_caller):
    """Return a schemathesis.toml that supplies `owner`'s ids, so that requests do not all return 404.

    Erasures use `erasure_caller`, which belongs to another tenant, so that `owner`'s data is not erased.
    """
    values_by_parameter = {
        "path.memoryId": [memory["memoryId"] for memory in owner.memories],
        "body.contentHash": [memory["contentHash"] for memory in owner.memories],
        "path.erasureId": [owner.erasure_id],
        **{f"path.{name}": [SAMPLE_VALUES[name]] for name in ("runId", "key", "sourceId")},
        **{f"body.{name}": [value] for name, value in owner.owner_ids.items()},
    }
    lines = [f'headers.Authorization = "{caller.headers["Authorization"]}"']
    for index, (parameter, values) in enumerate(values_by_parameter.items()):
        lines += [
            f"dictionaries.known{index}.values = {json.dumps(values)}",
            f'parameters."{parameter}" = {{ dictionary = "known{index}", probability = 0.7 }}',
        ]
    if MIN_REQUEST_COUNT:
        # Restore bodies are slow to generate: without this limit they take a third of the run time.
        lines += ["[[operations]]", 'include-operation-id = "restore"', "generation.max-examples = 40"]
    lines += ["[[operations]]", 'include-operation-id = "erase"']
    return "\n".join([*lines, f'headers.Authorization = "{erasure_caller.headers["Authorization"]}"'])


@pytest.mark.one_adapter
@pytest.mark.timeout(300 + MIN_REQUEST_COUNT // 4)
def test_fuzzed_requests_cause_no_server_error_or_schema_violation(runtime, tenant, other_tenant, tmp_path):
    owner = DataOwner(tenant, userId="skipper", projectId="harbour")
    callers = (caller_tenant.make_caller(" ".join(Permission)) for caller_tenant in (tenant, other_tenant))
    (tmp_path / "schemathesis.toml").write_text(build_schemathesis_config(owner, *callers))
    (tmp_path / "openapi.json").write_text(render_openapi(), "utf-8")
    status_counts = Counter()
    called_routes = set()
    handle = api.handle

    def handle_and_count(event, *arguments):
        response = handle(event, *arguments)
        status_counts[response["statusCode"]] += 1
        called_routes.add(event["routeKey"])
        return response

    with patch.object(api, "handle", handle_and_count):
        process = subprocess.run(
            [
                *(Path(sys.executable).with_name("schemathesis"), "run", "openapi.json"),
                *(f"--url={runtime.url}", f"--checks={CHECKS}", "--max-redirects=0", "--no-shrink"),
                *("--continue-on-failure", "--suppress-health-check=all", "--generation-database=none"),
                *(
                    "--generation-with-security-parameters=false",
                    *(LONG_RUN_OPTIONS if MIN_REQUEST_COUNT else QUICK_RUN_OPTIONS),
                ),
            ],
            cwd=tmp_path,
            env=os.environ | {"no_proxy": "*"},
            capture_output=True,
            text=True,
        )

    print(process.stdout)
    print(f"{status_counts.total():,} requests reached a route: {dict(sorted(status_counts.items()))}")
    assert process.returncode == 0, process.stdout + process.stderr
    assert called_routes == {route.key for route in ROUTES}
    assert status_counts.total() >= MIN_REQUEST_COUNT
    assert status_counts[200] > status_counts.total() / 10
    assert tenant.check_integrity() == []
