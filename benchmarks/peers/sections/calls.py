"""Counts the database calls of one request. On AWS, each is a call to the Data API."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any
from unittest.mock import patch

from benchmarks.peers.api import ApiClient
from benchmarks.peers.environment import BenchmarkEnvironment
from benchmarks.peers.report import MEMORY_PROMOTION, Row, Target
from benchmarks.peers.systems.service import build_observe_body, make_agent_principal
from memory_promotion.wiring import ROUTES

ACKNOWLEDGEMENT_ROUTINE = "acknowledge_deliveries"


def measure_section(environment: BenchmarkEnvironment) -> Iterator[Row]:
    conversation = environment.conversations[0]
    database = environment.runtime.service.ports.database
    user = conversation.user_id
    turns = conversation.items["turns"]
    fact = {"class": "Semantic", "subject": "user", "predicate": "city", "cardinality": "one"}
    write_bodies = [build_observe_body(user, turns[:1]), build_observe_body(user, turns[1:101])] + [
        # The second fact supersedes the first.
        {"runId": city, "userId": user, "observations": [fact | {"text": f"The user lives in {city}."}]}
        for city in ("Lisbon", "Oslo")
    ]
    with closing(
        ApiClient(
            environment.runtime.api_url, environment.runtime.issuer.issue_token(make_agent_principal("calls"))
        )
    ) as api:

        def record_statements(path: str, body: dict[str, Any]) -> list[str]:
            with patch.object(database, "execute_query", wraps=database.execute_query) as execute_query:
                api.send_request("POST", path, body)
            return [call.args[0] for call in execute_query.call_args_list]

        statements_by_write = [record_statements("/observations", body) for body in write_bodies]
        acknowledgement_counts = [
            sum(ACKNOWLEDGEMENT_ROUTINE in statement for statement in statements)
            for statements in statements_by_write
        ]
        max_call_count = max(
            len(statements) - acknowledgement_count
            for statements, acknowledgement_count in zip(
                statements_by_write, acknowledgement_counts, strict=True
            )
        )
        note = "the maximum over an episode, a batch, a fact and its replacement"
        yield Row(
            "Database calls, observe", {MEMORY_PROMOTION: max_call_count}, 0, Target("at most", 3), note
        )
        yield Row(
            "Database calls, marking its events sent",
            {MEMORY_PROMOTION: max(acknowledgement_counts)},
            0,
            Target("at most", 1),
        )

        for name in ("search", "context"):
            label = f"Database calls, {name}"
            target = Target("at most", 1)
            if any(route.path == f"/{name}" for route in ROUTES):
                read_statements = record_statements(
                    f"/{name}", {"query": conversation.questions[0].text, "userId": user}
                )
                yield Row(label, {MEMORY_PROMOTION: len(read_statements)}, 0, target)
            else:
                yield Row(label, {}, 0, target, "no such route")
