"""Time every `memprom` command and background job at a base size and at ten times that size.

The benchmark generates its data, and prints a Markdown table. Run `make .tools/ministack/installed` first.
"""

import os
import tempfile
from pathlib import Path

import click

from benchmarks.commands.deployed import time_deployed_commands
from benchmarks.commands.local import time_local_commands
from benchmarks.commands.stopwatch import Stopwatch, Timing
from benchmarks.upkeep import BACKEND_PRINCIPAL
from memory_promotion.cli.commands.local import prepare_process

BENCHMARKS_BY_PART = {"deployed": time_deployed_commands, "local": time_local_commands}


def measure_timings(parts: tuple[str, ...], scale: int) -> dict[str, Timing]:
    with tempfile.TemporaryDirectory(prefix="memprom-benchmark-") as temporary_directory:
        variables = {
            "MEMPROM_DATA_DIR": f"{temporary_directory}/data",
            "MEMPROM_TENANT": BACKEND_PRINCIPAL.tenant_id,
        }
        stopwatch = Stopwatch(os.environ | variables)
        for part in parts:
            BENCHMARKS_BY_PART[part](stopwatch, Path(temporary_directory), scale)
    return stopwatch.timings


@click.command(help=__doc__)
@click.option("--times", "scales", type=click.IntRange(1), multiple=True, default=(1, 10), show_default=True)
@click.option(
    "--part", "parts", type=click.Choice(BENCHMARKS_BY_PART), multiple=True, default=("local", "deployed")
)
def main(scales: tuple[int, ...], parts: tuple[str, ...]) -> None:
    prepare_process()
    # Unset MEMPROM_*, which could point the benchmark's tenant erasure at a real service. Unset
    # PYTHONDONTWRITEBYTECODE, so that bytecode is cached as it is after `pip install`.
    for name in [name for name in os.environ if name.startswith(("MEMPROM_", "PYTHONDONTWRITEBYTECODE"))]:
        del os.environ[name]
    columns = [measure_timings(parts, scale) for scale in scales]
    headings = ["Command", *(f"Seconds at {scale}×" for scale in scales), "Peak MB"]
    click.echo(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for name in columns[0]:
        row = [column[name] for column in columns]
        peaks = ", ".join(f"{timing.peak_megabytes:.0f}" for timing in row if timing.peak_megabytes)
        click.echo(f"| {name} | {' | '.join(f'{timing.seconds:.2f}' for timing in row)} | {peaks} |")


if __name__ == "__main__":
    main()
