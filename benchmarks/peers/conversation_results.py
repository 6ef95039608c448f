"""The per-question results of the `conversations` section, which can be saved and combined across runs."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import click
from pydantic import BaseModel, ValidationError

from benchmarks.conversations.dataset import Dataset


class QuestionResult(BaseModel):
    score: float
    word_count: int
    latency_ms: float


class DatasetResult(BaseModel):
    fingerprint: str
    # Keyed by the question's index in `Dataset.questions`.
    questions: dict[int, QuestionResult]
    # By category: for each unrelated message, whether its context had an item outside the profile.
    unrelated: dict[str, list[bool]] = {}


class SystemResult(BaseModel):
    version: str
    environment: str
    datasets: dict[str, DatasetResult]
    # Only the questions whose index is a multiple of `sample_interval` were asked.
    sample_interval: int = 1
    # The one-minute load average after the last question, including this benchmark's own load.
    load_average: float
    min_score_curve: dict[float, dict[str, DatasetResult]] = {}


class SavedResults(BaseModel):
    conversations: dict[str, SystemResult]


def compute_fingerprint(dataset: Dataset) -> str:
    """Hash the sessions, questions and evidence, which must be equal in results that are compared."""
    digest = hashlib.sha256()
    for session in dataset.sessions:
        digest.update(repr((session.user_id, [turn.labelled_text for turn in session.turns])).encode())
    for question in dataset.questions:
        evidence = [(sorted(turn.key_tokens), turn.min_key_share) for turn in question.evidence]
        digest.update(repr((question.user_id, question.text, evidence)).encode())
    return digest.hexdigest()[:16]


def load_results(paths: Iterable[Path], datasets: Iterable[Dataset]) -> dict[str, SystemResult]:
    """Return each system's result from the last file of `paths` that has one."""
    expected_fingerprints = {dataset.name: compute_fingerprint(dataset) for dataset in datasets}
    results: dict[str, SystemResult] = {}
    for path in paths:
        try:
            saved_results = SavedResults.model_validate_json(path.read_bytes()).conversations
        except ValidationError as error:
            raise click.UsageError(f"--load {path} is not a file that --json wrote: {error}") from error
        for name, result in saved_results.items():
            if {key: value.fingerprint for key, value in result.datasets.items()} != expected_fingerprints:
                raise click.UsageError(
                    f"--load {path}: {name} was measured on other sessions or questions. "
                    "Use the same --data and --quick options, or measure it again."
                )
        results |= saved_results
    return results
