"""Run seeded fault schedules against the real handlers, on a temporary PostgreSQL cluster."""

import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click

from memory_promotion.cli.commands.local import prepare_process
from memory_promotion.local.data_directory import DataDirectory
from memory_promotion.local.database import open_local_database
from tests.support.simulation.environment import EMBEDDER, open_simulation_resources
from tests.support.simulation.schedules import ScheduleResult, run_schedule


def run_schedules(seeds: range) -> Iterator[tuple[int, ScheduleResult]]:
    with (
        tempfile.TemporaryDirectory(prefix="memprom-schedules-") as data_directory,
        open_local_database(DataDirectory(Path(data_directory)), EMBEDDER) as logins,
        open_simulation_resources(logins) as resources,
    ):
        yield from ((seed, run_schedule(resources, seed)) for seed in seeds)


@click.command(help=__doc__)
@click.option("--first", "first_seed", default=0, show_default=True, help="The first seed.")
@click.option("--count", "seed_count", default=10_000, show_default=True, help="The number of seeds.")
@click.option(
    "--logs",
    "log_directory",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where to write each failed seed's log.",
)
def main(first_seed: int, seed_count: int, log_directory: Path | None) -> None:
    prepare_process()
    counts = Counter[str]()
    start_time = time.monotonic()
    try:
        for seed, result in run_schedules(range(first_seed, first_seed + seed_count)):
            counts += result.counts + Counter({"schedules": 1, "failed schedules": bool(result.violations)})
            for violation in result.violations:
                click.echo(f"Seed {seed}: {violation}")
            if result.violations and log_directory:
                log_directory.mkdir(parents=True, exist_ok=True)
                (log_directory / f"{seed}.log").write_text("\n".join(result.log))
            if counts["schedules"] % 250 == 0:
                click.echo(f"{counts['schedules']:,} schedules in {time.monotonic() - start_time:.0f} s")
    except SystemExit:
        # The signal handler raises SystemExit with status 0, which would report success.
        raise click.Abort from None
    finally:
        click.echo("\n".join(f"{total:>9,}  {name}" for name, total in sorted(counts.items())))
    sys.exit(bool(counts["failed schedules"]))


if __name__ == "__main__":
    main()
