"""Hindsight's API server without a language model: one bank for each user, and one memory for each turn."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import distributions
from pathlib import Path
from time import monotonic, sleep

import httpx
from psycopg.conninfo import conninfo_to_dict

from benchmarks.conversations.dataset import Dataset
from benchmarks.conversations.metrics import truncate_context
from benchmarks.peers.databases import vacuum_database
from memory_promotion.adapters.local_models import onnx_embedder
from memory_promotion.domain.errors import SetupError

CHECKOUT_DIRECTORY = Path(__file__).parents[3]
VENV_DIRECTORY = CHECKOUT_DIRECTORY / ".venv-bench-hindsight"
EMBEDDING_MODEL = "Xenova/all-MiniLM-L6-v2"
CROSS_ENCODER_MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"
# The first start downloads the models.
STARTUP_TIMEOUT_SECONDS = 600
REQUEST_TIMEOUT_SECONDS = 600
SHUTDOWN_TIMEOUT_SECONDS = 30
DATE_PARSER_WARNING = "Temporal query analysis raised"

RANK_FUSION_SETTINGS = {"RERANKER_PROVIDER": "rrf"}
CROSS_ENCODER_SETTINGS = {
    "RERANKER_PROVIDER": "local",
    "RERANKER_LOCAL_MODEL": CROSS_ENCODER_MODEL,
    # Batches texts of similar length, which reduces padding and leaves the scores unchanged.
    "RERANKER_LOCAL_BUCKET_BATCHING": "true",
}
_COMMON_SETTINGS = {
    "HOST": "127.0.0.1",
    "LLM_PROVIDER": "none",
    "EMBEDDINGS_PROVIDER": "onnx",
    "EMBEDDINGS_ONNX_MODEL_ID": EMBEDDING_MODEL,
    "EMBEDDINGS_ONNX_MAX_TOKENS": str(onnx_embedder.MAX_TOKENS),
    "EMBEDDINGS_ONNX_QUERY_PREFIX": "",
    "EMBEDDINGS_ONNX_PASSAGE_PREFIX": "",
    # With the default of 0.3, some queries return far fewer than MAX_CONTEXT_WORDS words.
    "SEMANTIC_MIN_SIMILARITY": "0",
    # The default of 100 equals the max_connections of the PostgreSQL cluster, which has other clients.
    "DB_POOL_MAX_SIZE": "20",
    "OTEL_TRACES_ENABLED": "false",
    "LOG_LEVEL": "warning",
}


class HindsightSystem:
    def __init__(self, client: httpx.Client, conninfo: str) -> None:
        self._client = client
        self._conninfo = conninfo

    def ingest_sessions(self, dataset: Dataset) -> None:
        for session in dataset.sessions:
            timestamp = session.occurred_at and session.occurred_at.isoformat()
            items = [{"content": turn.labelled_text, "timestamp": timestamp} for turn in session.turns]
            path = f"/v1/default/banks/{session.user_id}/memories"
            self._client.post(path, json={"items": items, "async": False}).raise_for_status()
        vacuum_database(self._conninfo)

    def get_context(self, user_id: str, query: str) -> list[str]:
        # The default `max_tokens` of 4,096 exceeds MAX_CONTEXT_WORDS.
        response = self._client.post(f"/v1/default/banks/{user_id}/memories/recall", json={"query": query})
        return truncate_context(result["text"] for result in response.raise_for_status().json()["results"])


def install_hindsight() -> str:
    """Create or update Hindsight's virtual environment, and return Hindsight's version."""
    target = f"{VENV_DIRECTORY.name}/installed"
    if subprocess.run(["make", "--silent", target], cwd=CHECKOUT_DIRECTORY, check=False).returncode:
        raise SetupError(f"`make {target}` failed. Use --system to select the systems other than Hindsight.")
    search_path = [str(path) for path in VENV_DIRECTORY.glob("lib/python*/site-packages")]
    return next(iter(distributions(name="hindsight-api-slim", path=search_path))).version


@contextmanager
def open_hindsight(conninfo: str, directory: Path, settings: dict[str, str]) -> Iterator[HindsightSystem]:
    port = _find_free_port()
    settings = (
        _COMMON_SETTINGS | settings | {"PORT": str(port), "DATABASE_URL": _build_database_url(conninfo)}
    )
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HINDSIGHT_")}
    environment |= {f"HINDSIGHT_API_{name}": value for name, value in settings.items()}
    # Otherwise LiteLLM downloads its price list on import.
    environment["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    log_path = directory / "hindsight.log"
    with (
        log_path.open("w") as log_file,
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}", timeout=REQUEST_TIMEOUT_SECONDS, trust_env=False
        ) as client,
        # `cwd` must not be the checkout, because Hindsight loads a .env file from its working directory.
        subprocess.Popen(
            [VENV_DIRECTORY / "bin" / "hindsight-api"],
            cwd=directory,
            env=environment,
            stdout=log_file,
            stderr=subprocess.STDOUT,
        ) as server,
    ):
        try:
            _wait_until_healthy(client, server, log_path)
            yield HindsightSystem(client, conninfo)
            if failure_count := log_path.read_text().count(DATE_PARSER_WARNING):
                print(f"Warning: Hindsight's date parser failed on {failure_count} queries.", file=sys.stderr)
        finally:
            server.terminate()
            try:
                server.wait(SHUTDOWN_TIMEOUT_SECONDS)
            except subprocess.TimeoutExpired:
                server.kill()


def _find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _build_database_url(conninfo: str) -> str:
    """Convert `conninfo` to a URL. `host` is a socket directory, so it goes in the query string."""
    return "postgresql://{user}:{password}@/{dbname}?host={host}".format_map(conninfo_to_dict(conninfo))


def _wait_until_healthy(client: httpx.Client, server: subprocess.Popen[bytes], log_path: Path) -> None:
    deadline = monotonic() + STARTUP_TIMEOUT_SECONDS
    while server.poll() is None and monotonic() < deadline:
        with suppress(httpx.TransportError):
            if client.get("/health").is_success:
                return
        sleep(0.5)
    raise SetupError(
        f"hindsight-api exited, or was not healthy within {STARTUP_TIMEOUT_SECONDS} s:\n"
        f"{log_path.read_text()[-4_000:]}"
    )
