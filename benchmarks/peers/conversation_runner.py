"""Measures the `conversations` section: ingests sessions, then requests a context for each question."""

import os
import subprocess
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import cycle, islice
from time import perf_counter

from benchmarks.conversations.dataset import Dataset
from benchmarks.conversations.metrics import count_words, has_item_outside_profile, score_context
from benchmarks.conversations.unrelated import MESSAGES_BY_CATEGORY
from benchmarks.peers.context_systems import ContextSystem, bm25, hindsight
from benchmarks.peers.context_systems.service import ServiceSystem, open_service
from benchmarks.peers.context_systems.stores import open_store
from benchmarks.peers.conversation_results import (
    DatasetResult,
    QuestionResult,
    SystemResult,
    compute_fingerprint,
)
from benchmarks.peers.databases import open_temporary_database
from benchmarks.peers.environment import BenchmarkEnvironment
from benchmarks.peers.report import (
    BM25,
    HINDSIGHT,
    HINDSIGHT_CROSS_ENCODER,
    MEMORY_PROMOTION,
    MEMORY_PROMOTION_RERANKED,
)
from benchmarks.peers.systems.langgraph_store import LangGraphStore
from benchmarks.peers.systems.mem0_memory import Mem0Store
from benchmarks.peers.systems.peer import PeerStore

# The number of users of each data set who are sent each unrelated message. The users rotate, so that the
# messages are spread evenly.
USERS_PER_UNRELATED_MESSAGE = 3
STORE_DISTRIBUTIONS: dict[type[PeerStore], str] = {
    Mem0Store: "mem0ai",
    LangGraphStore: "langgraph-checkpoint-postgres",
}


@dataclass(frozen=True)
class ConversationRunner:
    benchmark_environment: BenchmarkEnvironment
    datasets: Sequence[Dataset]
    min_scores: Sequence[float]

    def measure_systems(self, names: Collection[str]) -> Iterator[tuple[str, SystemResult]]:
        """Yield the name and result of each system in `names`.

        Systems run sequentially, so that none competes with another's background work.
        """
        if MEMORY_PROMOTION in names:
            yield MEMORY_PROMOTION, self._measure_service()
        if MEMORY_PROMOTION_RERANKED in names:
            yield MEMORY_PROMOTION_RERANKED, self._measure_reranked_service()
        if BM25 in names:
            yield BM25, self._measure_system(bm25.Bm25System(), f"(k1 {bm25.K1}, b {bm25.B})")
        for peer_class, distribution in STORE_DISTRIBUTIONS.items():
            if peer_class.name in names:
                with open_store(
                    peer_class,
                    self.benchmark_environment.runtime.logins.admin,
                    self.benchmark_environment.embedder,
                ) as system:
                    yield peer_class.name, self._measure_system(system, version(distribution))
        if HINDSIGHT in names or HINDSIGHT_CROSS_ENCODER in names:
            yield from self._measure_hindsight(names)

    def _measure_service(self) -> SystemResult:
        with open_service(self.benchmark_environment.directory / "conversations") as service:
            result = self._measure_system(service, get_service_version())
            self._add_unrelated_outcomes(service, result.datasets)
            for min_score in self.min_scores:
                variant = replace(service, min_score=min_score)
                result.min_score_curve[min_score] = self._measure_datasets(variant)
                self._add_unrelated_outcomes(variant, result.min_score_curve[min_score])
        return result

    def _measure_reranked_service(self) -> SystemResult:
        variables = {"MEMPROM_RERANKER_NAME": "local"}
        with open_service(self.benchmark_environment.directory / "reranked", variables) as service:
            self._ingest_datasets(service)
            interval = self.benchmark_environment.sizes.cross_encoder_sample_interval
            return self._measure_queries(service, get_service_version(), interval)

    def _measure_hindsight(self, names: Collection[str]) -> Iterator[tuple[str, SystemResult]]:
        """Yield the name and result of each Hindsight variant in `names`. They share one database."""
        hindsight_version = hindsight.install_hindsight()
        directory = self.benchmark_environment.directory
        with open_temporary_database(self.benchmark_environment.runtime.logins.admin) as conninfo:
            with hindsight.open_hindsight(conninfo, directory, hindsight.RANK_FUSION_SETTINGS) as system:
                if HINDSIGHT in names:
                    yield HINDSIGHT, self._measure_system(system, hindsight_version)
                else:
                    self._ingest_datasets(system)
            if HINDSIGHT_CROSS_ENCODER in names:
                description = f"{hindsight_version} with {hindsight.CROSS_ENCODER_MODEL}"
                interval = self.benchmark_environment.sizes.cross_encoder_sample_interval
                with hindsight.open_hindsight(
                    conninfo, directory, hindsight.CROSS_ENCODER_SETTINGS
                ) as system:
                    yield HINDSIGHT_CROSS_ENCODER, self._measure_queries(system, description, interval)

    def _measure_system(self, system: ContextSystem, system_version: str) -> SystemResult:
        self._ingest_datasets(system)
        return self._measure_queries(system, system_version)

    def _ingest_datasets(self, system: ContextSystem) -> None:
        for dataset in self.datasets:
            system.ingest_sessions(dataset)

    def _measure_queries(self, system: ContextSystem, system_version: str, interval: int = 1) -> SystemResult:
        dataset_results = self._measure_datasets(system, interval)
        environment_info = self.benchmark_environment.get_environment_info()
        return SystemResult(
            version=system_version,
            environment=", ".join(
                f"{key} {environment_info[key]}" for key in ("Python", "PostgreSQL", "cores")
            ),
            datasets=dataset_results,
            sample_interval=interval,
            load_average=os.getloadavg()[0],
        )

    def _measure_datasets(self, system: ContextSystem, interval: int = 1) -> dict[str, DatasetResult]:
        return {dataset.name: measure_questions(system, dataset, interval) for dataset in self.datasets}

    def _add_unrelated_outcomes(self, service: ServiceSystem, results: dict[str, DatasetResult]) -> None:
        for dataset in self.datasets:
            results[dataset.name].unrelated = measure_unrelated_messages(service, dataset.user_ids)


def measure_questions(system: ContextSystem, dataset: Dataset, interval: int) -> DatasetResult:
    """Ask each question whose index is a multiple of `interval`, one at a time."""
    # The first query opens connections and loads models, so it is not timed.
    system.get_context(dataset.user_ids[0], "What did we talk about?")
    results: dict[int, QuestionResult] = {}
    for index, question in islice(enumerate(dataset.questions), 0, None, interval):
        start_time = perf_counter()
        texts = system.get_context(question.user_id, question.text)
        latency_ms = (perf_counter() - start_time) * 1000
        results[index] = QuestionResult(
            score=score_context(question.evidence, texts),
            word_count=count_words(texts),
            latency_ms=round(latency_ms, 3),
        )
    return DatasetResult(fingerprint=compute_fingerprint(dataset), questions=results)


def measure_unrelated_messages(service: ServiceSystem, user_ids: Sequence[str]) -> dict[str, list[bool]]:
    user_rotation = cycle(user_ids)
    user_count = min(USERS_PER_UNRELATED_MESSAGE, len(user_ids))
    return {
        category: [
            has_item_outside_profile(service.get_recalled_items(user_id, message))
            for message in messages
            for user_id in islice(user_rotation, user_count)
        ]
        for category, messages in MESSAGES_BY_CATEGORY.items()
    }


def get_service_version() -> str:
    """Return the package version, followed by the commit if the source is a Git checkout."""
    package_version = version("memory-promotion")
    if not (hindsight.CHECKOUT_DIRECTORY / ".git").exists():
        return package_version
    command = ["git", "describe", "--always", "--dirty"]
    commit = subprocess.check_output(command, cwd=hindsight.CHECKOUT_DIRECTORY, text=True).strip()
    return f"{package_version} ({commit})"
