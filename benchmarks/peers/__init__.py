"""Compares Memory Promotion with mem0, LangGraph's store, Hindsight and BM25, with one embedding model."""
