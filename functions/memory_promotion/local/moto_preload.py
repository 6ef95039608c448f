"""Loads `moto.batch.utils` without its package. Import this before moto's Step Functions parser.

The parser needs one enum from that module. A normal import also loads `moto.batch` and moto's EC2 backend,
which take a fifth of the service's start-up time. A later `import moto.batch` works as usual.
"""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import moto


def _load_without_package(name: str) -> None:
    path = Path(moto.__file__).parents[1].joinpath(*name.split(".")).with_suffix(".py")
    spec = spec_from_file_location(name, path)
    assert spec and spec.loader
    if name not in sys.modules:
        sys.modules[name] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


_load_without_package("moto.batch.exceptions")
_load_without_package("moto.batch.utils")
