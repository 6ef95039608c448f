"""The fixtures. pytest loads this module in every run, so the service is imported only when one is used."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from memory_promotion.testing.service import Clock, MemoryService
    from memory_promotion.testing.tenant import MemoryTenant


@pytest.fixture(scope="session")
def memory_environment() -> dict[str, str]:
    """The service's MEMPROM_* variables. Override this fixture to set them; the shell's are ignored."""
    return {}


@pytest.fixture(scope="session")
def memory_service(
    tmp_path_factory: pytest.TempPathFactory, memory_environment: dict[str, str]
) -> Iterator[MemoryService]:
    """The memory service in a child process, with its addresses and boto3 clients."""
    from memory_promotion.domain.errors import SetupError
    from memory_promotion.testing.service import start_service_process

    with ExitStack() as stack:
        try:
            service = stack.enter_context(
                start_service_process(tmp_path_factory.mktemp("memory"), memory_environment)
            )
        except SetupError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        yield service


@pytest.fixture
def memory_tenant(memory_service: MemoryService) -> Iterator[MemoryTenant]:
    """A tenant with no memories: tokens, clients, a publisher, drain(), events() and sweep()."""
    from memory_promotion.testing.tenant import MemoryTenant

    with MemoryTenant(memory_service) as tenant:
        yield tenant


@pytest.fixture
def memory_clock(memory_service: MemoryService) -> Iterator[Clock]:
    """The service's clock, which a test can advance. It is reset after the test."""
    yield memory_service.clock
    memory_service.clock.reset_offset()


@pytest.fixture
def memory_aws(memory_service: MemoryService, monkeypatch: pytest.MonkeyPatch) -> MemoryService:
    """`memory_service`, with AWS_* variables that direct every new boto3 client to it."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in memory_service.aws_environment.items():
        monkeypatch.setenv(name, value)
    # boto3's default session caches the first credentials that it finds.
    monkeypatch.setattr("boto3.DEFAULT_SESSION", None)
    return memory_service
