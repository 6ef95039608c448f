"""Synthetic rows for the scale sections, which are inserted directly into each system's tables."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from struct import pack
from uuid import UUID

import numpy as np
import psycopg

CLUSTER_COUNT = 200
# Sentence embeddings vary along far fewer directions than they have dimensions.
LATENT_DIMENSIONS = 48


class VectorGenerator:
    """Unit vectors in shared clusters, so that most neighbours of a user's rows belong to other users."""

    def __init__(self, dimensions: int) -> None:
        self._random = np.random.default_rng(0)
        self._centres = self._sample_normal(CLUSTER_COUNT, LATENT_DIMENSIONS) + 0.5 * self._sample_normal(
            1, LATENT_DIMENSIONS
        )
        self._basis = self._sample_normal(LATENT_DIMENSIONS, dimensions) / LATENT_DIMENSIONS**0.5

    def sample_vectors(self, count: int) -> np.ndarray:
        points = self._centres[self._random.integers(CLUSTER_COUNT, size=count)] + self._sample_normal(
            count, LATENT_DIMENSIONS
        )
        vectors = points @ self._basis
        vectors += 0.3 * self._sample_normal(*vectors.shape)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def generate_queries(self, count: int) -> dict[str, list[float]]:
        """Return vectors by query text. No text shares a word with a row, or could parse as a date."""
        digits_to_letters = str.maketrans("0123456789", "bcdfghjklm")
        return {
            f"probe{index}".translate(digits_to_letters): row
            for index, row in enumerate(self.sample_vectors(count).tolist())
        }

    def _sample_normal(self, *shape: int) -> np.ndarray:
        return self._random.standard_normal(shape, dtype=np.float32)


@dataclass(frozen=True)
class SeedRows:
    """Row `index` belongs to `user_ids[index]`. The vectors repeat if there are fewer vectors than rows."""

    user_ids: Sequence[str]
    vectors: np.ndarray

    @staticmethod
    def build_key(index: int) -> str:
        return str(UUID(int=index))

    @contextmanager
    def open_staging_view(self, conninfo: str) -> Iterator[psycopg.Connection]:
        """Yield a connection with the rows in the temporary view `filler (key, user_id, text, embedding)`."""
        header = pack(">HH", self.vectors.shape[1], 0)
        with psycopg.connect(conninfo) as connection:
            connection.execute("CREATE TEMP TABLE filler_users (n integer, user_id text)")
            connection.execute("CREATE TEMP TABLE filler_vectors (n integer PRIMARY KEY, embedding vector)")
            with connection.cursor().copy("COPY filler_users FROM STDIN") as copy:
                for row in enumerate(self.user_ids):
                    copy.write_row(row)
            with connection.cursor().copy("COPY filler_vectors FROM STDIN (FORMAT binary)") as copy:
                # The bytes are pgvector's binary form.
                copy.set_types(["integer", "bytea"])
                for index, vector in enumerate(self.vectors.astype(">f4")):
                    copy.write_row((index, header + vector.tobytes()))
            connection.execute(f"""
                CREATE TEMP VIEW filler AS
                SELECT CAST(lpad(to_hex(u.n), 32, '0') AS uuid) AS key, u.user_id,
                       'filler ' || lpad(CAST(u.n AS text), 7, '0') AS text,
                       (SELECT v.embedding FROM filler_vectors v WHERE v.n = u.n % {len(self.vectors)})
                           AS embedding
                FROM filler_users u
            """)
            yield connection
