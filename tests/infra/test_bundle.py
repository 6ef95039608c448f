"""Tests `make synth` and the Lambda bundle that it builds."""

import json
import subprocess

import pytest

from infra.tools import REPOSITORY_DIRECTORY
from memory_promotion import wiring
from memory_promotion.assets import SQL_DIRECTORY

ELF_AARCH64 = 183
UNCHECKED_HASH = 1


def run_make_synth(*arguments):
    # `--assume-old` prevents make from rebuilding the environment that the tests are running in.
    command = ["make", "--assume-old=.venv/installed", "--assume-old=.tools/installed", "synth", *arguments]
    return subprocess.run(command, cwd=REPOSITORY_DIRECTORY, capture_output=True, text=True, timeout=600)


@pytest.fixture(scope="module")
def bundle():
    result = run_make_synth("TOPOLOGY=on-prem")
    assert result.returncode == 0, result.stderr
    manifest_path = REPOSITORY_DIRECTORY / "cdk.out/memory-promotion-own.assets.json"
    assets = json.loads(manifest_path.read_text())["files"].values()
    (bundle_path,) = (asset["source"]["path"] for asset in assets if asset["source"]["packaging"] == "zip")
    return REPOSITORY_DIRECTORY / "cdk.out" / bundle_path


def test_bundle_is_built_for_arm64_and_compiled_for_python_3_14(bundle):
    architectures = {
        int.from_bytes(library.read_bytes()[18:20], "little") for library in bundle.rglob("*.so")
    }
    bytecode = (bundle / "memory_promotion/handlers/__pycache__/entry.cpython-314.pyc").read_bytes()

    assert (architectures, bytecode[4]) == ({ELF_AARCH64}, UNCHECKED_HASH)


def test_bundle_includes_data_files_and_excludes_local_runtime(bundle):
    package = bundle / "memory_promotion"

    assert {path.name for path in package.rglob("*.sql")} == {
        path.name for path in SQL_DIRECTORY.rglob("*.sql")
    }
    assert (package / "adapters/credential_patterns.txt").exists()
    assert {path.name for path in bundle.iterdir()}.isdisjoint(
        {"moto", "numpy", "onnxruntime", "psycopg", "flask"}
    )
    assert not (package / "local").exists()
    assert sum(path.stat().st_size for path in bundle.rglob("*")) < 250 * 2**20


def test_bundle_excludes_cdk_package(bundle):
    assert not (bundle / "memory_promotion/cdk").exists()


def test_lambda_runtime_matches_python_version_file():
    expected_version = (REPOSITORY_DIRECTORY / ".python-version").read_text().strip()

    assert expected_version == wiring.PYTHON_VERSION


def test_unknown_topology_prints_error_without_traceback():
    result = run_make_synth("TOPOLOGY=cloud")

    assert result.returncode != 0
    assert result.stderr.startswith("Pass -c topology=NAME, where NAME is one of saas-default,")
