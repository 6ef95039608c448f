"""Runs the manual's examples, and checks the syntax, imports and options of those that cannot run here."""

import ast
import inspect
import json
import os
import re
import subprocess
import tomllib
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import click
import pytest

from memory_promotion.cdk.deployment import Deployment
from memory_promotion.cli.main import main
from tests.support.example_runner import ExampleRunner
from tests.support.manual import PAGES, REPOSITORY_DIRECTORY, CodeBlock, list_code_blocks, list_invocations

CODE_BLOCKS = list_code_blocks(*PAGES)
SETUP_BLOCKS = [block for block in CODE_BLOCKS if block.marker == "setup"]
PAGES_WITH_EXAMPLES = sorted({block.page for block in CODE_BLOCKS if block.is_runnable})
# Importing aws_cdk takes seconds and starts Node.js, so these modules are located and not imported.
CDK_MODULES = ("aws_cdk", "memory_promotion.cdk")

parametrize_pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def parametrize_unrun_blocks(language):
    blocks = [block for block in CODE_BLOCKS if block.language == language and not block.is_runnable]
    return pytest.mark.parametrize("block", blocks, ids=lambda block: block.location)


@pytest.fixture
def example_runner(memory_tenant, memory_aws, tmp_path, monkeypatch):
    # These variables would make the agent frameworks export traces.
    for name in list(os.environ):
        if name.startswith(("LANGSMITH_", "LANGCHAIN_", "OTEL_")):
            monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    return ExampleRunner(memory_tenant, tmp_path)


@pytest.mark.parametrize("page", PAGES_WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples_run_in_page_order(page, example_runner, memory_tenant, request):
    setup_blocks = [block for block in SETUP_BLOCKS if block.page != page]
    page_blocks = [block for block in list_code_blocks(page) if block.is_runnable]

    for block in (*setup_blocks, *page_blocks):
        example_runner.run_block(block)
    for test_function in example_runner.list_test_functions():
        test_function(*map(request.getfixturevalue, inspect.signature(test_function).parameters))

    assert memory_tenant.events("EventRejected") == []
    assert {event["status"] for event in memory_tenant.events("RunProcessed")} <= {"completed"}


@pytest.mark.parametrize(
    "source",
    [
        "memprom search",
        "export TOKEN=$(memprom token --no-such-option)",
        "curl http://127.0.0.1:8080/factory/memory/me",
        "no-such-program",
    ],
)
def test_failing_shell_command_fails_its_block(source, example_runner):
    block = CodeBlock(Path("page.md"), line_number=1, language="sh", marker="", source=f"{source}\ntrue")

    with pytest.raises(AssertionError, match=r"page\.md:1"):
        example_runner.run_block(block)


def test_every_code_block_has_a_known_language():
    assert {block.language for block in CODE_BLOCKS} <= {"python", "sh", "json", "toml", "xml", "mermaid"}


def is_defined_in_module(name, module_name):
    if module_name in CDK_MODULES:
        return re.search(rf"\b{name}\b", Path(find_spec(module_name).origin).read_text("utf-8")) is not None
    return hasattr(import_module(module_name), name)


@parametrize_unrun_blocks("python")
def test_unrun_python_block_parses_and_its_imports_resolve(block):
    for node in ast.walk(ast.parse(block.source)):
        match node:
            case ast.Import(names=aliases):
                assert all(find_spec(alias.name) for alias in aliases)
            case ast.ImportFrom(module=module_name, names=aliases):
                assert [
                    alias.name for alias in aliases if not is_defined_in_module(alias.name, module_name)
                ] == []


@parametrize_unrun_blocks("sh")
def test_unrun_shell_block_has_valid_syntax(block):
    result = subprocess.run(["bash", "-n"], input=block.source, capture_output=True, text=True)

    assert (result.returncode, result.stderr) == (0, "")


@parametrize_unrun_blocks("json")
def test_json_block_parses(block):
    json.loads(block.source)


@parametrize_unrun_blocks("toml")
def test_toml_block_is_valid_deployment_settings(block):
    Deployment.model_validate({"topology": "saas-default"} | tomllib.loads(block.source))


@parametrize_pages
def test_cited_memprom_commands_and_options_exist(page):
    for arguments in list_invocations(page, "memprom"):
        if arguments[0] == "COMMAND":
            continue
        command = main
        while isinstance(command, click.Group) and arguments:
            command = command.commands[arguments.pop(0)]
        valid_flags = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
        assert {argument for argument in arguments if argument.startswith("--")} <= valid_flags


@parametrize_pages
def test_cited_make_targets_exist(page):
    makefile = (REPOSITORY_DIRECTORY / "Makefile").read_text("utf-8")
    targets = set(re.findall(r"^([\w./-]+):", makefile, re.MULTILINE))

    assert {arguments[0] for arguments in list_invocations(page, "make")} <= targets


@parametrize_pages
def test_cited_python_modules_exist(page):
    for module_name, *_ in list_invocations(page, "python -m"):
        path = REPOSITORY_DIRECTORY.joinpath(*module_name.split("."))
        assert path.with_suffix(".py").is_file() or (path / "__main__.py").is_file(), module_name
