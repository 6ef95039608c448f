"""The exit code and output of the evidence benchmark command."""

import json

import pytest
from click.testing import CliRunner

from benchmarks import evidence
from tests.support.models.servers import API_KEY, run_model_server

PARAPHRASE_PAIR = ("Logs are kept for 30 days", "Logs are retained for thirty days.")
NEGATION_PAIR = ("The cache is shared", "The cache is not shared.")


@pytest.fixture
def benchmark_runner(tmp_path, monkeypatch):
    # Stub `print_support_pair_scores`, which makes about 100 model calls.
    monkeypatch.setattr(evidence, "print_support_pair_scores", lambda judge: None)

    def run_benchmark(labels, **settings):
        rows = [
            {"id": "1", "claim": claim, "evidence": passage, "label": label}
            for (claim, passage), label in labels.items()
        ]
        for name in evidence.TARGETS:
            (tmp_path / name).mkdir()
            (tmp_path / name / "pairs.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return CliRunner().invoke(evidence.main, [str(tmp_path)], env=settings)

    return run_benchmark


def test_benchmark_passes_when_judge_agrees_with_labels(benchmark_runner):
    result = benchmark_runner({PARAPHRASE_PAIR: "SUPPORTS", NEGATION_PAIR: "REFUTES"})
    assert (result.exit_code, "MISSED" in result.output) == (0, False)


def test_benchmark_fails_when_target_is_missed(benchmark_runner):
    result = benchmark_runner({PARAPHRASE_PAIR: "REFUTES", NEGATION_PAIR: "SUPPORTS"})
    assert result.exit_code == 1
    assert "Missed the target on: fever-symmetric" in result.output


def test_benchmark_error_names_missing_data_set(benchmark_runner):
    result = benchmark_runner({})
    assert result.exit_code == 2
    assert "fever-symmetric holds no .jsonl data" in result.output


def test_model_settings_select_judge(benchmark_runner):
    with run_model_server() as model_server:
        result = benchmark_runner(
            {PARAPHRASE_PAIR: "SUPPORTS", NEGATION_PAIR: "REFUTES"},
            MEMPROM_MODEL_URL=model_server.openai_url,
            MEMPROM_MODEL_NAME="my-model",
            MEMPROM_MODEL_API_KEY=API_KEY,
        )
    assert "my-model" in result.output.splitlines()[0]
    assert "differing pairs judged the same" in result.output
