"""Tests `memprom reindex` on a local data directory."""

from unittest.mock import patch

import pytest

from tests.support.api.tenant import make_fact
from tests.support.models.servers import API_KEY, UNAVAILABLE, run_model_server
from tests.support.server import make_caller, run_memprom, run_server


def test_reindex_migrates_data_directory_to_another_embedder(tmp_path, http):
    data_directory = tmp_path / "data"
    with run_model_server() as model_server:
        embedder_environment = {
            "MEMPROM_EMBEDDER_URL": model_server.openai_url,
            "MEMPROM_EMBEDDER_API_KEY": API_KEY,
        }
        embedder_environment |= {"MEMPROM_EMBEDDER_NAME": "words", "MEMPROM_EMBEDDER_DIMENSIONS": "384"}
        with patch.dict("os.environ", embedder_environment), run_server(data_directory) as server:
            agent = make_caller(http, server, data_directory, "read,write")
            agent.post_observations(
                [make_fact("The user is allergic to peanuts."), make_fact("Builds run on ARM.")], userId="ada"
            )
            assert "Another server is using" in run_memprom("reindex", "--data-dir", data_directory).stderr

        model_server.outage = UNAVAILABLE
        with patch.dict("os.environ", embedder_environment | {"MEMPROM_EMBEDDER_NAME": "mistyped"}):
            assert run_memprom("reindex", "--data-dir", data_directory).returncode == 1

    serve_result = run_memprom("serve", "--data-dir", data_directory, "--port", "0")
    assert serve_result.returncode == 1
    assert "from openai:words (384 dimensions)" in serve_result.stderr
    assert "run `memprom reindex`" in serve_result.stderr

    reindex_result = run_memprom("reindex", "--data-dir", data_directory)
    assert (reindex_result.returncode, "2 of 2 memories" in reindex_result.stdout) == (0, True), (
        reindex_result.stderr
    )
    with run_server(data_directory) as server:
        agent.url = server.api_url
        result_texts = agent.search_texts("Which foods are unsafe?", userId="ada", minScore=0.1)
        assert result_texts == ["The user is allergic to peanuts."]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [((), "holds no database"), (("--allow-new-embedder",), "needs --deployment")],
)
def test_invalid_reindex_command_prints_error_and_creates_no_files(tmp_path, arguments, expected_message):
    result = run_memprom("reindex", "--data-dir", tmp_path / "typo", *arguments)

    assert result.returncode != 0
    assert expected_message in result.stderr
    assert list(tmp_path.iterdir()) == []
