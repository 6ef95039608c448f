"""Names an embedding space. Vectors are comparable only if their model and dimensions are the same."""

from memory_promotion.services.ports import Embedder


def format_embedding_space(embedder_name: str, dimensions: int) -> str:
    return f"{embedder_name} ({dimensions} dimensions)"


def get_embedding_space(embedder: Embedder) -> str:
    return format_embedding_space(embedder.name, embedder.dimensions)
