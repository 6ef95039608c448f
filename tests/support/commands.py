"""Runs `memprom` in this process, against the tests' running service."""

import json

from click.testing import CliRunner

from memory_promotion.cli.main import main


class CommandRunner:
    def __init__(self, data_dir, tenant):
        self.env = {"MEMPROM_DATA_DIR": str(data_dir), "MEMPROM_TENANT": tenant.id}

    def __call__(self, *arguments, stdin=None, **env):
        return CliRunner().invoke(
            main, list(map(str, arguments)), stdin, self.env | env, catch_exceptions=False
        )

    def get_stdout(self, *arguments, **options):
        result = self(*arguments, **options)
        assert result.exit_code == 0, result.output
        return result.stdout

    def get_json(self, *arguments, **options):
        return json.loads(self.get_stdout(*arguments, "--json", **options))

    def get_error(self, *arguments, **options):
        result = self(*arguments, **options)
        assert result.exit_code != 0, result.output
        return result.stderr.splitlines()[-1]
