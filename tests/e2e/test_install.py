"""Tests installing the package and running it outside the checkout."""

import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

CHECKOUT_DIRECTORY = Path(__file__).parents[2]
EXTRAS = tomllib.loads((CHECKOUT_DIRECTORY / "pyproject.toml").read_text())["project"][
    "optional-dependencies"
]


def run_command(*command, cwd):
    result = subprocess.run([*map(str, command)], cwd=cwd, capture_output=True, text=True, timeout=600)
    return result.returncode, result.stdout + result.stderr


def format_requirement(extras):
    return f"{CHECKOUT_DIRECTORY}[{','.join(sorted(extras))}]"


def install_with_uv(directory, *arguments):
    """Install into `directory`/venv. uv is faster than pip, because it links to its cached packages."""
    exit_code, output = run_command(
        *(sys.executable, "-m", "uv", "pip", "install", "--python", "venv", "--link-mode", "symlink"),
        *("--constraint", CHECKOUT_DIRECTORY / "requirements.txt", *arguments),
        cwd=directory,
    )
    assert exit_code == 0, output


def assert_demo_runs(directory):
    exit_code, output = run_command(directory / "venv/bin/memprom", "demo", cwd=directory)
    assert exit_code == 0, output
    labels = [line.split()[0] for line in output.splitlines() if line.startswith("   ")]
    assert labels[-7:] == ["rejected", "in_review", "search", "nothing", "promoted", "search", "recalled"]
    assert "Shellfish, sadly.</excerpt>" in output


@pytest.fixture
def install_directory(tmp_path):
    """A directory with an empty `venv`."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    return tmp_path


@pytest.fixture
def python_3_15_directory(tmp_path):
    """A directory whose `venv` runs Python 3.15."""
    # A pyenv shim is on PATH even if its version is not selected, but then it exits with an error.
    if not shutil.which("python3.15") or run_command("python3.15", "--version", cwd=tmp_path)[0]:
        pytest.skip("python3.15 is not on PATH")
    subprocess.run(["python3.15", "-m", "venv", "--without-pip", "venv"], cwd=tmp_path, check=True)
    return tmp_path


def test_local_extra_reports_required_python_version_on_3_15(python_3_15_directory):
    exit_code, output = run_command(
        *(sys.executable, "-m", "pip", "--python", "venv/bin/python", "install", "--dry-run"),
        *("--constraint", CHECKOUT_DIRECTORY / "requirements.txt", format_requirement({"local"})),
        cwd=python_3_15_directory,
    )

    assert exit_code == 1, output
    assert "The local extra needs Python 3.14, because onnxruntime has no build" in output


def test_other_extras_install_and_import_on_3_15(python_3_15_directory):
    extras = EXTRAS.keys() - {"local", "rerank"}
    # `cdk` is only resolved, because its packages are large, are pure Python, and are not imported below.
    install_with_uv(python_3_15_directory, "--dry-run", format_requirement(extras))
    install_with_uv(python_3_15_directory, format_requirement(extras - {"cdk"}))

    modules = ["client", "handlers.api", "integrations.langchain", "integrations.mcp", "integrations.strands"]
    script = "\n".join(f"import memory_promotion.{module}" for module in modules)
    exit_code, output = run_command(
        python_3_15_directory / "venv/bin/python", "-c", script, cwd=python_3_15_directory
    )
    assert exit_code == 0, output


def test_wheel_needs_local_extra_to_run_demo_and_plugin(install_directory):
    exit_code, output = run_command(
        sys.executable,
        "-m",
        "uv",
        "build",
        "--out-dir",
        install_directory,
        CHECKOUT_DIRECTORY,
        cwd=install_directory,
    )
    assert exit_code == 0, output
    (wheel,) = install_directory.glob("*.whl")

    install_with_uv(install_directory, wheel, "pytest")
    exit_code, output = run_command(install_directory / "venv/bin/memprom", "demo", cwd=install_directory)
    assert (exit_code, "pip install 'memory-promotion[local]'" in output) == (1, True)
    exit_code, output = run_command(
        install_directory / "venv/bin/memprom", "mcp", "--user", "ada", cwd=install_directory
    )
    assert (exit_code, "pip install 'memory-promotion[mcp]'" in output) == (1, True)
    (install_directory / "test_light.py").write_text(
        "def test_plain(): pass\ndef test_memory(memory_tenant): pass\n"
    )
    _, output = run_command(install_directory / "venv/bin/pytest", "test_light.py", cwd=install_directory)
    assert "1 passed, 1 error" in output, output
    assert "pip install 'memory-promotion[local]'" in output

    install_with_uv(install_directory, f"{wheel}[local]")
    assert_demo_runs(install_directory)
    shutil.copy(CHECKOUT_DIRECTORY / "examples/test_publisher.py", install_directory)
    exit_code, output = run_command(
        install_directory / "venv/bin/pytest", "test_publisher.py", cwd=install_directory
    )
    assert (exit_code, "3 passed" in output) == (0, True), output


@pytest.mark.skipif(not (CHECKOUT_DIRECTORY / ".git").exists(), reason="not a git checkout")
def test_git_url_installs_every_tracked_package_file(install_directory):
    install_with_uv(install_directory, f"memory-promotion @ git+file://localhost{CHECKOUT_DIRECTORY}")

    (package_directory,) = install_directory.glob("venv/lib/*/site-packages/memory_promotion")
    _, tracked_files = run_command(
        "git", "ls-tree", "-r", "--name-only", "HEAD", cwd=CHECKOUT_DIRECTORY / "functions/memory_promotion"
    )
    assert (
        tracked_files
        and [name for name in tracked_files.splitlines() if not (package_directory / name).exists()] == []
    )
    assert list(package_directory.glob("_statemachines/*.json"))
    assert run_command(install_directory / "venv/bin/memprom", "--help", cwd=install_directory)[0] == 0
