"""Installs from conda-forge what pip cannot: the Python of `.venv` and Lambda, and Node.js for CDK."""

import argparse
import asyncio
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import rattler

REPOSITORY_DIRECTORY = Path(__file__).parents[1]
TOOLS_DIRECTORY = REPOSITORY_DIRECTORY / ".tools"
SETTINGS_DIRECTORY = REPOSITORY_DIRECTORY / "infra" / "settings"
PYTHON_VERSION = (REPOSITORY_DIRECTORY / ".python-version").read_text().strip()
PYTHON_PREFIX = REPOSITORY_DIRECTORY / ".python" / PYTHON_VERSION
LAMBDA_PYTHON_PATH = PYTHON_PREFIX / "bin" / f"python{PYTHON_VERSION}"
CONDA_PACKAGES = {
    # The build string excludes the free-threaded variant, whose ABI is not Lambda's.
    "python": (f"python {PYTHON_VERSION}.* *_cp{PYTHON_VERSION.replace('.', '')}", PYTHON_PREFIX),
    "node": ("nodejs 26.*", TOOLS_DIRECTORY),
}


async def install_package(match_spec: str, prefix: Path) -> None:
    """Replace the directory `prefix` with an environment that satisfies `match_spec`."""
    shutil.rmtree(prefix, ignore_errors=True)
    with TemporaryDirectory() as cache_directory:
        packages = await rattler.solve(
            ["conda-forge"],
            [match_spec],
            gateway=rattler.Gateway(cache_dir=Path(cache_directory)),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(packages, prefix, cache_dir=Path(cache_directory), show_progress=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", choices=CONDA_PACKAGES)
    asyncio.run(install_package(*CONDA_PACKAGES[parser.parse_args().package]))
