"""Compares the API function's import time from its bundle with `import mem0`, in new Python 3.14 processes.

make tools && .venv/bin/python -m benchmarks.import_time
"""

import os
import statistics
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from uv import find_uv_bin

from infra.bundle import build_bundle
from infra.tools import LAMBDA_PYTHON_PATH, REPOSITORY_DIRECTORY
from memory_promotion.bootstrap.settings import ENV_PREFIX, AwsSettings
from memory_promotion.cdk.deployment import NOVA_MODEL_ID, TITAN_MODEL_ID

REPEAT_COUNT = 15
HANDLER_IMPORT_CODE = "import memory_promotion.handlers.entry as entry; api = entry.api"
# Setup that the handler defers until its first search, and so is missing from the import time. It makes no
# network call.
SEARCH_SETUP_CODE = f"""{HANDLER_IMPORT_CODE}
from memory_promotion.handlers.resolver import ROUTES, Resolver
from memory_promotion.schemas import search
api.args[1].ports
Resolver(route for route in ROUTES if route.path == "/search")
search.SearchRequest.model_rebuild(), search.SearchReply.model_rebuild()"""

ENVIRONMENT = {
    ENV_PREFIX + name.upper(): "unused"
    for name, field in AwsSettings.model_fields.items()
    if field.is_required()
} | {
    f"{ENV_PREFIX}MODEL_NAME": NOVA_MODEL_ID,
    f"{ENV_PREFIX}EMBEDDER_NAME": TITAN_MODEL_ID,
    f"{ENV_PREFIX}EMBEDDER_DIMENSIONS": "512",
    "AWS_ACCESS_KEY_ID": "local",
    "AWS_SECRET_ACCESS_KEY": "local",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "MEM0_TELEMETRY": "False",
}


def measure_cpu_seconds(statement: str, package_directory: Path) -> float:
    """Return the CPU time of `statement`, which other processes affect less than wall-clock time."""
    timed_code = f"import time; t = time.process_time(); {statement}; print(time.process_time() - t)"
    environment = ENVIRONMENT | {
        "PYTHONPATH": str(package_directory),
        "HOME": str(package_directory.parent),
        "PATH": os.defpath,
    }
    return float(
        subprocess.check_output(
            [LAMBDA_PYTHON_PATH, "-s", "-c", timed_code], env=environment, cwd=package_directory
        )
    )


def main() -> None:
    with TemporaryDirectory() as temporary_directory:
        bundle_directory = build_bundle(Path(temporary_directory, "bundle"), platform=None)
        mem0_directory = Path(temporary_directory, "mem0")
        install_command = [
            find_uv_bin(),
            "pip",
            "install",
            "--quiet",
            "--compile-bytecode",
            "--python",
            LAMBDA_PYTHON_PATH,
        ]
        constraints_path = REPOSITORY_DIRECTORY / "benchmarks/requirements.txt"
        subprocess.run(
            [*install_command, "--target", mem0_directory, "--constraints", constraints_path, "mem0ai"],
            check=True,
        )
        cases = {
            "import mem0": ("import mem0", mem0_directory),
            "import the API handler": (HANDLER_IMPORT_CODE, bundle_directory),
            "and get ready for a search": (SEARCH_SETUP_CODE, bundle_directory),
        }
        rounds = [[measure_cpu_seconds(*case) for case in cases.values()] for _ in range(REPEAT_COUNT)]
    medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
    for name, median in zip(cases, medians, strict=True):
        print(f"{name:36}{median * 1_000:6.0f} ms  {median / medians[0]:.2f} of mem0's")


if __name__ == "__main__":
    main()
