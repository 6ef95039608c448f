"""Records the port methods that each Lambda function calls during a test session."""

from dataclasses import fields, is_dataclass, replace
from importlib import import_module

from memory_promotion.domain.change_set import ChangeSet
from memory_promotion.wiring import FUNCTIONS

# Maps (function, attribute path of the port, method, kind of arguments) to the first such call's arguments.
RECORDED_CALLS = {}
# `token_verifier` calls AWS only for Cognito tokens, which tests/infra/test_deployed.py covers in ministack.
_UNRECORDED_ATTRIBUTES = {"credentials", "metrics", "rate_limit", "token_verifier"}


def start_recording():
    for function in FUNCTIONS:
        module = import_module(function.module)
        module.handle = _wrap_handler(function, module.handle)


def _wrap_handler(function, handle):
    return lambda event, context, service: handle(event, context, _RecordingService(function, service))


def _wrap_ports(function, path, component):
    """Return `component` with each port replaced by a `_RecordingPort`.

    A dataclass from `memory_promotion.services` is a container, so its fields are wrapped recursively. Any
    other object from `memory_promotion` is a port. `path` is the attribute path of `component`.
    """
    module = type(component).__module__
    if path[-1] in _UNRECORDED_ATTRIBUTES or not module.startswith("memory_promotion."):
        return component
    if is_dataclass(component) and module.startswith("memory_promotion.services."):
        field_names = [field.name for field in fields(component) if field.init]
        return replace(
            component,
            **{name: _wrap_ports(function, (*path, name), getattr(component, name)) for name in field_names},
        )
    return _RecordingPort(function, path, component)


class _RecordingService:
    def __init__(self, function, service):
        self._function = function
        self._service = service

    def get_tenant_service(self, tenant_id):
        return _RecordingService(self._function, self._service.get_tenant_service(tenant_id))

    def __getattr__(self, name):
        return _wrap_ports(self._function, (name,), getattr(self._service, name))


class _RecordingPort:
    def __init__(self, function, path, port):
        self._function = function
        self._path = path
        self._port = port

    def __getattr__(self, name):
        member = getattr(self._port, name)
        if not callable(member):
            return member

        def record_call(*arguments, **options):
            argument_kind = _classify_arguments(self._path[-1], *arguments)
            RECORDED_CALLS.setdefault(
                (self._function, ".".join(self._path), name, argument_kind), (arguments, options)
            )
            return member(*arguments, **options)

        return record_call


def _classify_arguments(port_name, first_argument=(), *_):
    """Return the properties of `first_argument` that can change which permissions the call needs."""
    if isinstance(first_argument, ChangeSet):
        return any(result.reason for result in first_argument.results)
    if port_name in ("artifacts", "inbox"):
        return frozenset(
            key.partition("/")[0]
            for key in ([first_argument] if isinstance(first_argument, str) else first_argument)
        )
    return bool(first_argument)
