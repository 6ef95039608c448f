"""Tests the durability and erasure of the files that `memprom serve` writes to its data directory."""

import shutil

import psycopg

from memory_promotion.client import Publisher
from memory_promotion.local.aws import LocalAws
from tests.support.api.tenant import assert_success, make_fact, make_user_message, wait_until
from tests.support.server import make_caller, run_memprom, run_server

RUN_COUNT = 6
ERASED_MARKERS = (b"quetzalcoatl", b"erased-user")


def create_publisher(server):
    aws = LocalAws(server.aws_url)
    clients = {"s3": aws.create_client("s3"), "eventbridge": aws.create_client("events")}
    return Publisher("acme", **clients, bucket=aws.bucket, bus=aws.bus_name, source="tests")


def connect_as_superuser(data_directory):
    socket_directory = (data_directory / "pgdata/postmaster.pid").read_text().splitlines()[4]
    return psycopg.connect(host=socket_directory, port=5432, dbname="memory", user="postgres")


def add_recycled_wal_segment(wal_directory):
    """Copy the current WAL segment to the next segment's name, to simulate `wal_recycle`."""
    current_segment = max(wal_directory.glob("0*"))
    recycled_segment = shutil.copy(
        current_segment, wal_directory / f"{int(current_segment.name, 16) + 1:024X}"
    )
    shutil.chown(recycled_segment, current_segment.stat().st_uid)


def find_files_with_markers(data_directory):
    contents = ((path, path.read_bytes()) for path in data_directory.rglob("*") if path.is_file())
    return [path for path, content in contents if any(marker in content for marker in ERASED_MARKERS)]


def test_published_runs_survive_sigkill_and_erasure_removes_text_from_all_files(tmp_path, http):
    run_ids = [f"run-{index}" for index in range(RUN_COUNT)]
    with run_server(tmp_path) as server:
        publisher = create_publisher(server)
        agent = make_caller(http, server, tmp_path, "read,write,admin")
        agent.post_observation(make_fact("Plays the oboe"), userId="ben")
        with connect_as_superuser(tmp_path) as connection:
            # No task can store a run while this lock is held.
            connection.execute("LOCK memory.runs")
            for run_id in run_ids:
                messages = [make_user_message(f"Remember that my parrot {run_id} is called quetzalcoatl.")]
                publisher.run_completed(run_id, messages, user_id="erased-user")
            publisher.source_stored("handbook", "Refunds take five days.")
            publisher.s3.put_object(
                Bucket=publisher.bucket, Key="inbox/acme/unannounced", Body=b'{"userId": "erased-user"}'
            )
            server.process.kill()
            server.process.wait()
            connection.close()

    with run_server(tmp_path) as server:
        agent.url = server.api_url
        assert {agent.wait_for_run(run_id)["status"] for run_id in run_ids} == {"completed"}
        wait_until(lambda: list(tmp_path.glob("artifacts/tenants/acme/sources/*")))
        wait_until(lambda: not list(tmp_path.glob("journal/events/*")))
        with connect_as_superuser(tmp_path) as connection:
            # Simulate autovacuum, whose ANALYZE copies sampled values into pg_statistic.
            connection.execute("ANALYZE")

        add_recycled_wal_segment(tmp_path / "pgdata/pg_wal")

        erasure_path = (
            "/erasures/" + assert_success(agent.post("/erasures", userId="erased-user"))["erasureId"]
        )
        wait_until(lambda: assert_success(agent.get(erasure_path))["status"] == "completed")
        assert "write-ahead log" in assert_success(agent.get(erasure_path))["remains"][-1]
        assert any("pg_wal" in path.parts for path in find_files_with_markers(tmp_path / "pgdata"))

        assert "erasures compacted: 1" in run_memprom("sweep", "--data-dir", tmp_path).stdout

        assert "write-ahead log" not in str(assert_success(agent.get(erasure_path))["remains"])
        assert agent.search_texts("oboe", userId="ben") == ["Plays the oboe"]
    assert find_files_with_markers(tmp_path) == []

    password = (tmp_path / "postgres.password").read_bytes()
    (tmp_path / "pgdata").rename(tmp_path / "moved")
    serve_result = run_memprom("serve", "--data-dir", tmp_path, "--port", 0)
    assert (serve_result.returncode, "pgdata is missing or empty" in serve_result.stderr) == (1, True)
    assert (tmp_path / "postgres.password").read_bytes() == password
