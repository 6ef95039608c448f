"""spaCy's English model, which mem0 needs and pip cannot install by name. It comes from conda-forge."""

import asyncio
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import rattler
from rattler.package_streaming import download_and_extract

PACKAGE_SPEC = "spacy-model-en_core_web_sm ==3.8.0"
MODEL_DIRECTORY = Path(sys.prefix) / "spacy-model"


@cache
def install_spacy_model() -> None:
    if not MODEL_DIRECTORY.exists():
        with TemporaryDirectory(dir=MODEL_DIRECTORY.parent) as download_directory:
            asyncio.run(_download_model(Path(download_directory))).rename(MODEL_DIRECTORY)
    sys.path.append(str(MODEL_DIRECTORY / "site-packages"))


async def _download_model(download_directory: Path) -> Path:
    gateway = rattler.Gateway(cache_dir=download_directory)
    [records] = await gateway.query(["conda-forge"], ["noarch"], [PACKAGE_SPEC], recursive=False)
    await download_and_extract(
        rattler.Client(), records[0].url, download_directory / "model", records[0].sha256
    )
    return download_directory / "model"
