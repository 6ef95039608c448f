"""Runs `memprom` as a subprocess, and records the duration and peak memory of each command."""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import click
import psutil

from benchmarks.service import MEMPROM_EXECUTABLE

# A short, repeatable command is reported as the median of this many runs.
REPEAT_COUNT = 3


class Timing(NamedTuple):
    seconds: float
    peak_megabytes: float | None = None


@dataclass
class Stopwatch:
    environment: Mapping[str, str]
    timings: dict[str, Timing] = field(default_factory=dict)

    def time_command(self, name: str, *arguments: object, expected_output: str, repeat_count: int = 1) -> str:
        """Run `memprom` with `arguments`, record the median timing as `name`, and return the last output.

        Fail unless each output contains `expected_output`, so that a no-op cannot look fast.
        """
        runs = [
            self._run_command([str(argument) for argument in arguments], expected_output)
            for _ in range(repeat_count)
        ]
        self.record_timing(name, *map(statistics.median, zip(*(timing for timing, _ in runs), strict=True)))
        return runs[-1][1]

    def time_call(self, name: str, function: Callable[[], object]) -> None:
        start_time = time.perf_counter()
        function()
        self.record_timing(name, time.perf_counter() - start_time)

    def record_timing(self, name: str, seconds: float, megabytes: float | None = None) -> None:
        self.timings[name] = Timing(seconds, megabytes)
        click.echo(f"{seconds:7.2f} s  {name}", err=True)

    def _run_command(self, arguments: list[str], expected_output: str) -> tuple[Timing, str]:
        with tempfile.TemporaryFile("w+") as output_file:
            start_time = time.perf_counter()
            peak_bytes = 0
            streams = {"stdin": subprocess.DEVNULL, "stdout": output_file, "stderr": output_file}
            process = psutil.Popen([MEMPROM_EXECUTABLE, *arguments], env=self.environment, **streams)
            # Sample RSS, because the kernel's peak includes the memory that the child inherits from this
            # process.
            while process.poll() is None:
                time.sleep(0.005)
                with suppress(psutil.NoSuchProcess):
                    peak_bytes = max(peak_bytes, process.memory_info().rss)
            timing = Timing(time.perf_counter() - start_time, peak_bytes / 2**20)
            output_file.seek(0)
            output_text = output_file.read()
        if process.returncode or expected_output not in output_text:
            raise click.ClickException(
                f"`memprom {' '.join(arguments)}` must succeed and print {expected_output!r}:\n{output_text}"
            )
        return timing, output_text


def wait_until_idle() -> None:
    """Wait until the child processes use under 0.02 s of CPU in 0.25 s, so no background work is running."""

    def get_child_cpu_seconds() -> float:
        with suppress(psutil.NoSuchProcess):
            return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))
        return get_child_cpu_seconds()

    previous_seconds = get_child_cpu_seconds()
    while True:
        time.sleep(0.25)
        cpu_seconds = get_child_cpu_seconds()
        if abs(cpu_seconds - previous_seconds) < 0.02:
            return
        previous_seconds = cpu_seconds
