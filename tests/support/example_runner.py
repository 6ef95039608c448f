"""Runs the manual's code blocks against the service of the pytest plugin."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from unittest.mock import patch

from click.testing import CliRunner

from memory_promotion.cli.main import main
from memory_promotion.testing.tenant import MemoryTenant
from memory_promotion.wiring import BASE_PATH
from tests.support.manual import CodeBlock

_DOCUMENTED_API_URL = f"http://127.0.0.1:8080{BASE_PATH}"
_DOCUMENTED_TENANT_PATTERN = re.compile(r'(?<=--tenant )demo\b|(?<=")demo(?=")')

# In the script, `memprom` is a shell function that delegates the command to the test process, because
# starting an interpreter for each command would take most of the tests' time. The function signals on
# descriptor 3, and reads the exit status from descriptor 4. PATH is /dev/null, so an example can run only
# `memprom`, `curl` and shell builtins.
_SHELL_PRELUDE = r"""
set -euo pipefail
PATH=/dev/null
exec 3>&1 4<&0 >output.log 2>&1 </dev/null
save_environment() {
  local name
  for name in $(compgen -e); do printf '%s=%s\0' "$name" "${!name}"; done >environment
}
memprom() {
  local status
  save_environment
  printf '%s\0' "$@" >arguments
  echo >&3
  read -r status <&4
  printf '%s\n' "$(<memprom.out)"
  return "$status"
}
curl() {
  "$CURL_PATH" --disable --silent --show-error --fail --noproxy '*' --connect-to "::$SERVICE_ADDRESS" "$@"
}
"""


class ExampleRunner:
    """Keeps exported variables and Python globals from one block to the next, as a reader's terminal does."""

    def __init__(self, tenant: MemoryTenant, working_directory: Path) -> None:
        self._tenant = tenant
        self._working_directory = working_directory
        self._python_globals = {}
        self._environment = {
            "MEMPROM_DATA_DIR": str(tenant.service.log.with_name("data")),
            "MEMPROM_TENANT": tenant.id,
        }
        activate_script = working_directory / ".venv/bin/activate"
        activate_script.parent.mkdir(parents=True)
        activate_script.touch()

    def run_block(self, block: CodeBlock) -> None:
        """Run `block` as the test's tenant, and wait for the background work that it starts."""
        source = block.source.replace(_DOCUMENTED_API_URL, self._tenant.service.url)
        source = _DOCUMENTED_TENANT_PATTERN.sub(self._tenant.id, source)
        if block.language == "python":
            self._run_python(source, block)
        else:
            self._run_shell(source, block)
        self._tenant.drain()

    def list_test_functions(self) -> list:
        return [value for name, value in self._python_globals.items() if name.startswith("test_")]

    def _run_python(self, source: str, block: CodeBlock) -> None:
        # Pad with newlines, so that line numbers in a traceback match those of `block.page`.
        code = compile("\n" * (block.line_number - 1) + source, block.page, "exec")
        with patch.dict(os.environ, self._environment, no_proxy="*"):
            exec(code, self._python_globals)

    def _run_shell(self, source: str, block: CodeBlock) -> None:
        curl_path = shutil.which("curl")
        assert curl_path, "The manual's examples need curl on PATH."
        service_address = self._tenant.service.url.split("/")[2]
        variables = f"CURL_PATH={shlex.quote(curl_path)} SERVICE_ADDRESS={service_address}"
        script = "\n".join([variables, _SHELL_PRELUDE, source, "save_environment"])
        memprom_errors = []
        with subprocess.Popen(
            ["bash", "-c", script],
            cwd=self._working_directory,
            env=self._environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as shell:
            for _ in shell.stdout:
                arguments = self._read_null_separated("arguments")
                result = CliRunner().invoke(
                    main, arguments, env=self._read_environment(), catch_exceptions=False
                )
                # Record failures here, because the shell ignores a failure in `export NAME=$(memprom ...)`.
                if result.exit_code:
                    memprom_errors.append(f"memprom {shlex.join(arguments)}: {result.output}")
                (self._working_directory / "memprom.out").write_text(result.stdout, "utf-8")
                print(result.exit_code, file=shell.stdin, flush=True)
        assert not memprom_errors, f"{block.location}: {memprom_errors}"
        shell_output = (self._working_directory / "output.log").read_text("utf-8")
        assert shell.returncode == 0, f"{block.location} exited with {shell.returncode}:\n{shell_output}"
        self._environment = self._read_environment()

    def _read_environment(self) -> dict[str, str]:
        return dict(entry.split("=", 1) for entry in self._read_null_separated("environment"))

    def _read_null_separated(self, file_name: str) -> list[str]:
        return (self._working_directory / file_name).read_text("utf-8").split("\0")[:-1]
