"""Times several systems in interleaved order, so that noise affects them all equally."""

import random
from collections.abc import Callable, Iterable, Mapping
from time import perf_counter
from typing import Any

import numpy as np


def measure_call_ms(function: Callable[..., Any], *arguments: Any) -> float:
    start_time = perf_counter()
    function(*arguments)
    return (perf_counter() - start_time) * 1000


def measure_interleaved[Subject, Case](
    subjects: Mapping[str, Subject], cases: Iterable[Case], function: Callable[[Subject, Case], Any]
) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in subjects}
    rng = random.Random(0)
    for case in cases:
        # Shuffle, so that no system always runs on the caches that one other system left.
        for name in rng.sample(list(subjects), len(subjects)):
            times[name].append(measure_call_ms(function, subjects[name], case))
    return times


def compute_percentiles(times: Mapping[str, list[float]], percentile: int) -> dict[str, float]:
    return {name: float(np.percentile(durations, percentile)) for name, durations in times.items()}
