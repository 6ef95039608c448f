"""The embedder that all systems share. It caches the vector of each text."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from memory_promotion.adapters.local_models.onnx_embedder import OnnxEmbedder


class CachedEmbedder(OnnxEmbedder):
    def __init__(self) -> None:
        super().__init__()
        self.vectors: dict[str, list[float]] = {}
        self._is_cache_enabled = True

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        if not self._is_cache_enabled:
            return super().embed(texts)
        if uncached_texts := [text for text in dict.fromkeys(texts) if text not in self.vectors]:
            self.vectors.update(zip(uncached_texts, super().embed(uncached_texts), strict=True))
        return [self.vectors[text] for text in texts]

    @contextmanager
    def bypass_cache(self) -> Iterator[None]:
        """Compute every vector inside the block, so that its duration includes embedding."""
        self._is_cache_enabled = False
        try:
            yield
        finally:
            self._is_cache_enabled = True

    @contextmanager
    def forbid_cache_misses(self) -> Iterator[None]:
        """Raise an error if the block embeds an uncached text, which would distort its timing."""
        initial_count = len(self.vectors)
        yield
        if miss_count := len(self.vectors) - initial_count:
            raise RuntimeError(
                f"{miss_count} texts were embedded inside timed calls, so the timings are invalid."
            )
