"""Builds the code bundle of the Lambda functions, without Docker."""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from uv import find_uv_bin

from infra.tools import LAMBDA_PYTHON_PATH, PYTHON_VERSION, REPOSITORY_DIRECTORY
from memory_promotion.domain.errors import SetupError

# Lambda's Python 3.14 runs on Amazon Linux 2023, which has glibc 2.34.
LAMBDA_PLATFORM = "aarch64-manylinux_2_34"
# The two dist-info patterns match files that contain local paths, which would make the bundle differ between
# checkouts.
_EXCLUDED_PATTERNS = (
    "bin",
    "memory_promotion/cdk",
    "memory_promotion/cli",
    "memory_promotion/local",
    "*.dist-info/RECORD",
    "memory_promotion-*.dist-info",
)


def build_bundle(output_directory: Path, platform: str | None = LAMBDA_PLATFORM) -> Path:
    """Build the bundle in `output_directory`, replacing it. If `platform` is None, build for this machine."""
    if not LAMBDA_PYTHON_PATH.exists():
        raise SetupError(f"The bundle is compiled with Python {PYTHON_VERSION}. Run `make tools` first.")
    shutil.rmtree(output_directory, ignore_errors=True)
    with TemporaryDirectory() as wheel_directory:
        _run_command(
            find_uv_bin(), "build", "--quiet", "--wheel", "--out-dir", wheel_directory, REPOSITORY_DIRECTORY
        )
        (wheel,) = Path(wheel_directory).glob("*.whl")
        _run_command(
            *(
                find_uv_bin(),
                "pip",
                "install",
                "--quiet",
                "--python",
                LAMBDA_PYTHON_PATH,
                "--target",
                output_directory,
            ),
            *(("--python-platform", platform) if platform else ()),
            *(
                "--only-binary",
                ":all:",
                "--constraints",
                REPOSITORY_DIRECTORY / "requirements.txt",
                f"{wheel}[service]",
            ),
        )
    for path in [path for pattern in _EXCLUDED_PATTERNS for path in output_directory.glob(pattern)]:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
    # Bytecode is precompiled because Lambda's code directory is read-only. It uses `unchecked-hash` because
    # the zip file does not preserve the modification times that a timestamp check would compare.
    _run_command(
        *(LAMBDA_PYTHON_PATH, "-I", "-m", "compileall", "-q", "-j0", "--invalidation-mode", "unchecked-hash"),
        *("-d", "/var/task", output_directory),
    )
    return output_directory


def _run_command(*command: str | Path) -> None:
    # Output is captured, because the CDK CLI prints the template on standard output.
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise SetupError(f"Building the bundle failed:\n{result.stdout}{result.stderr}")
