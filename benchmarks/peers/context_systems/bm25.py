"""Okapi BM25 over turns, with Snowball stemming and an in-memory index for each user."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

import Stemmer

from benchmarks.conversations.dataset import Dataset
from benchmarks.conversations.metrics import STOP_WORDS, truncate_context

K1 = 1.2
B = 0.75
# STOP_WORDS has no word shorter than three letters, because the metric ignores all of those.
SHORT_STOP_WORDS = frozenset(
    "a am an as at be by do he i if in is it me my of on or s so to we".split()  # noqa: SIM905
)

_STEMMER = Stemmer.Stemmer("english")


def extract_terms(text: str) -> list[str]:
    tokens = re.findall(r"[^\W_]+", text.lower())
    return list(
        _STEMMER.stemWords(word for word in tokens if word not in STOP_WORDS and word not in SHORT_STOP_WORDS)
    )


class Bm25Index:
    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts
        term_counts = [Counter(extract_terms(text)) for text in texts]
        mean_length = fmean(counts.total() for counts in term_counts)
        self._postings: dict[str, dict[int, float]] = defaultdict(dict)
        for index, counts in enumerate(term_counts):
            length_norm = K1 * (1 - B + B * counts.total() / mean_length)
            for term, count in counts.items():
                self._postings[term][index] = count * (K1 + 1) / (count + length_norm)

    def rank_texts(self, query: str) -> list[str]:
        """Return the texts that share a term with `query`, best first."""
        scores: dict[int, float] = defaultdict(float)
        for term in dict.fromkeys(extract_terms(query)):
            postings = self._postings.get(term, {})
            idf = math.log(1 + (len(self._texts) - len(postings) + 0.5) / (len(postings) + 0.5))
            for index, weight in postings.items():
                scores[index] += idf * weight
        return [self._texts[index] for index in sorted(scores, key=lambda index: (-scores[index], index))]


class Bm25System:
    def __init__(self) -> None:
        self._indexes: dict[str, Bm25Index] = {}

    def ingest_sessions(self, dataset: Dataset) -> None:
        for user_id in dataset.user_ids:
            sessions = dataset.get_sessions(user_id)
            self._indexes[user_id] = Bm25Index(
                [turn.labelled_text for session in sessions for turn in session.turns]
            )

    def get_context(self, user_id: str, query: str) -> list[str]:
        return truncate_context(self._indexes[user_id].rank_texts(query))
