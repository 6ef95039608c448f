"""Builds the report of the `conversations` section from measured or loaded results."""

from collections.abc import Iterator, Mapping
from statistics import fmean

import numpy as np

from benchmarks.conversations import locomo, prefeval
from benchmarks.conversations.unrelated import MESSAGES_BY_CATEGORY
from benchmarks.peers.conversation_results import DatasetResult, SystemResult
from benchmarks.peers.report import MEMORY_PROMOTION, Row, Target, format_table

MAX_UNRELATED_SHARE = 0.15
SCORE_LABELS = {
    locomo.DATASET_NAME: "LoCoMo evidence delivered",
    prefeval.DATASET_NAME: "PrefEval preferences served",
}
UNRELATED_LABEL = "Unrelated messages that retrieve beyond the profile"

type Results = Mapping[str, SystemResult]


def build_rows(results: Results) -> list[Row]:
    rows: list[Row] = []
    for interval in sorted({result.sample_interval for result in results.values()}):
        rows += (_build_score_row(results, dataset_name, interval) for dataset_name in SCORE_LABELS)
    for dataset_name in SCORE_LABELS:
        rows += _build_cost_rows(results, dataset_name)
    if MEMORY_PROMOTION in results:
        rows += _build_unrelated_rows(results[MEMORY_PROMOTION].datasets)
    return rows


def format_details(results: Results) -> str:
    """Return the provenance of each system's figures, and the `minScore` curve if it was measured."""
    lines = [""]
    for name, result in results.items():
        lines.append(f"{name} {result.version}: {result.environment}; load average {result.load_average:.1f}")
    if MEMORY_PROMOTION in results and results[MEMORY_PROMOTION].min_score_curve:
        lines.append(format_table("minScore", list(_build_curve_rows(results[MEMORY_PROMOTION]))))
    return "\n".join(lines)


def _build_score_row(results: Results, dataset_name: str, interval: int) -> Row:
    """Return a row of mean scores on the questions whose index is a multiple of `interval`.

    Omit a system that was not asked all of those questions.
    """
    scores = {
        name: [
            question.score
            for index, question in result.datasets[dataset_name].questions.items()
            if index % interval == 0
        ]
        for name, result in results.items()
        if interval % result.sample_interval == 0
    }
    values = {name: fmean(system_scores) for name, system_scores in scores.items()}
    peer_values = [value for name, value in values.items() if not name.startswith(MEMORY_PROMOTION)]
    target = (
        Target("at least", max(peer_values), "the best peer's")
        if peer_values and MEMORY_PROMOTION in values
        else None
    )
    label = SCORE_LABELS[dataset_name] + (f", 1 question in {interval}" if interval > 1 else "")
    question_count = len(next(iter(scores.values())))
    return Row(label, values, 3, target, f"{question_count:,} questions", better="higher")


def _build_cost_rows(results: Results, dataset_name: str) -> Iterator[Row]:
    word_counts = {
        name: _get_mean_word_count(result.datasets[dataset_name]) for name, result in results.items()
    }
    yield Row(f"{dataset_name} context, mean words", word_counts, 0)
    latencies = {
        name: [question.latency_ms for question in result.datasets[dataset_name].questions.values()]
        for name, result in results.items()
    }
    for rank in (50, 95):
        values = {name: float(np.percentile(times, rank)) for name, times in latencies.items()}
        yield Row(f"{dataset_name} query p{rank}, ms", values, 1)


def _build_unrelated_rows(datasets: Mapping[str, DatasetResult]) -> Iterator[Row]:
    outcomes = _list_unrelated_outcomes(*datasets.values())
    target = Target("at most", MAX_UNRELATED_SHARE)
    yield Row(UNRELATED_LABEL, {MEMORY_PROMOTION: fmean(outcomes)}, 3, target, f"{len(outcomes):,} contexts")
    for name, dataset in datasets.items():
        yield Row(f"  of {name}'s users", {MEMORY_PROMOTION: fmean(_list_unrelated_outcomes(dataset))}, 3)
    for category in MESSAGES_BY_CATEGORY:
        outcomes = [
            outcome for dataset in datasets.values() for outcome in dataset.unrelated.get(category, ())
        ]
        if outcomes:
            yield Row(f"  {category}", {MEMORY_PROMOTION: fmean(outcomes)}, 3)


def _build_curve_rows(result: SystemResult) -> Iterator[Row]:
    points = {"default": result.datasets}
    points |= {f"{min_score:g}": datasets for min_score, datasets in sorted(result.min_score_curve.items())}
    for label, datasets in points.items():
        values = {
            name: fmean(question.score for question in dataset.questions.values())
            for name, dataset in datasets.items()
        }
        values["Unrelated"] = fmean(_list_unrelated_outcomes(*datasets.values()))
        word_counts = ", ".join(
            f"{name} {_get_mean_word_count(data):,.0f}" for name, data in datasets.items()
        )
        yield Row(label, values, 3, note=f"mean words: {word_counts}")


def _get_mean_word_count(dataset: DatasetResult) -> float:
    return fmean(question.word_count for question in dataset.questions.values())


def _list_unrelated_outcomes(*datasets: DatasetResult) -> list[bool]:
    return [
        outcome for dataset in datasets for outcomes in dataset.unrelated.values() for outcome in outcomes
    ]
