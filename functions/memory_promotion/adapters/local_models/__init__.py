"""The embedder, reranker and entailment model that run in this process."""
