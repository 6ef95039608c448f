"""Lists the names that users' programs depend on. `tests/fixtures/public_names` pins them, one per line."""

import inspect
import json
from annotationlib import Format
from pathlib import Path
from pkgutil import resolve_name
from types import SimpleNamespace

import click
from pydantic import BaseModel

from memory_promotion import client
from memory_promotion.adapters.models.prompted import PromptedJudge, PromptedModel
from memory_promotion.cli.main import main

CHECKOUT_DIRECTORY = Path(__file__).parents[2]
_PYTHON_OBJECTS = (
    *(f"client.{name}" for name in client.__all__),
    "integrations.strands.GovernedMemory",
    "integrations.strands.GovernedStore",
    "integrations.langchain.MemoryMiddleware",
    "integrations.mcp.memory_server",
    "adapters.models.bedrock.BedrockChat",
    "adapters.models.openai.OpenAiChat",
    "adapters.models.openai.OpenAiEmbedder",
    "adapters.models.titan.TitanEmbedder",
    "adapters.models.prompted.PromptedModel",
    "adapters.models.prompted.PromptedJudge",
    "adapters.models.chat.Chat",
    "adapters.models.chat.Question",
    "adapters.models.chat.UnusableReply",
    "adapters.rules.judge.RulesJudge",
    "testing.tenant.MemoryTenant",
)


def read_pinned_names(category):
    return set((CHECKOUT_DIRECTORY / f"tests/fixtures/public_names/{category}.txt").read_text().splitlines())


def list_python_names():
    """Yield each public object with its parameters, fields and methods."""
    for path in _PYTHON_OBJECTS:
        value = resolve_name(f"memory_promotion.{path}")
        yield from _list_path_and_parameters(path, value)
        if not inspect.isclass(value) or issubclass(value, BaseModel):
            continue
        for base in value.__mro__:
            if base.__module__.startswith("memory_promotion."):
                members = vars(base) | inspect.get_annotations(base, format=Format.FORWARDREF)
                for name, member in members.items():
                    if not name.startswith("_"):
                        yield from _list_path_and_parameters(f"{path}.{name}", member)


def _list_path_and_parameters(path, value):
    yield path
    # A client operation is a descriptor around its method.
    function = inspect.unwrap(value.__init__ if inspect.isclass(value) else getattr(value, "_method", value))
    if inspect.isfunction(function) and function.__module__.startswith("memory_promotion."):
        code = function.__code__
        for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
            if name != "self":
                yield f"{path}({name})"


def list_command_names(command=main, path="memprom"):
    """Yield each command, with its flags and their environment variables."""
    yield path
    for parameter in command.params:
        if isinstance(parameter, click.Option):
            for name in filter(None, (*parameter.opts, *parameter.secondary_opts, parameter.envvar)):
                yield f"{path} {name}"
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from list_command_names(subcommand, f"{path} {name}")


def list_api_names():
    """Yield each operation with its id and tag, and each schema with its fields or values."""
    api = json.loads((CHECKOUT_DIRECTORY / "openapi.json").read_text("utf-8"))
    for path, operations in api["paths"].items():
        for method, operation in operations.items():
            parameter_names = [parameter["name"] for parameter in operation.get("parameters", ())]
            for name in (operation["operationId"], *operation["tags"], *parameter_names):
                yield f"{method.upper()} {path} {name}"
    for schema_name, schema in api["components"]["schemas"].items():
        for name in (*schema.get("properties", ()), *schema.get("enum", ())):
            yield f"{schema_name}.{name}"


def list_prompt_versions():
    """Yield the hashes of the prompts, which are stored as `classifierVersion`."""
    chat = SimpleNamespace(name="chat")
    yield PromptedModel(chat).version
    yield PromptedJudge(chat).version
