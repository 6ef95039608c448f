"""Measures how many relevant and unrelated memories pass each score threshold, and context latency.

python -m benchmarks.context floors|times DATA
python -m benchmarks.context languages

Each line of context_pairs.tsv has a statement, a message that it is relevant to, and a message that no
statement is relevant to. relevance_samples.json has facts, and related and unrelated questions, in nine
languages. Both files are model-written and model-labelled.
"""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import httpx

from benchmarks.peers.databases import vacuum_database
from benchmarks.peers.locomo import Conversation, Corpus, group_by_session, load_conversations
from benchmarks.peers.systems.service import ServiceStore, make_agent_principal
from memory_promotion.local.runtime import LocalRuntime, start_local_runtime
from memory_promotion.schemas.context import ContextRequest
from memory_promotion.schemas.search import SearchRequest
from memory_promotion.services.context.prompt import assemble_context
from memory_promotion.services.search.queries import search_memories

SCORE_THRESHOLDS = (0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6)
CONTEXT_PAIRS = [
    line.split("\t") for line in Path(__file__).with_name("context_pairs.tsv").read_text().splitlines()
]


def get_context_scores(runtime: LocalRuntime, tenant: str, user: str, query: str) -> dict[str, float]:
    request = ContextRequest(query=query, userId=user, minScore=0.0, profileWords=0, explain=True)
    response = assemble_context(runtime.service.ports, make_agent_principal(tenant), request)
    return dict(zip(map(str, response.memory_ids), response.scores or [], strict=True))


def store_conversation(
    runtime: LocalRuntime, corpus: Corpus, conversation: Conversation
) -> dict[str, frozenset[str]]:
    """Store the `corpus` items of `conversation`. Return the turn ids of each item, by memory id."""
    store = ServiceStore(runtime.service.ports, corpus)
    turn_ids_by_memory = {}
    for session in group_by_session(conversation.items[corpus]):
        memory_class = "Episodic" if corpus == "turns" else "Semantic"
        observations = [
            {
                "text": item.text,
                "class": memory_class,
                "subject": item.speaker,
                "occurredAt": item.occurred_at,
            }
            for item in session
        ]
        body = {"runId": conversation.user_id + session[0].session_id, "userId": conversation.user_id}
        results = store.add_observations(body | {"observations": observations})
        turn_ids_by_memory |= {
            str(result.memory_id): item.turn_ids for item, result in zip(session, results, strict=True)
        }
    return turn_ids_by_memory


def print_threshold_shares(name: str, scores: list[float]) -> None:
    shares = (
        f"{statistics.mean(score >= threshold for score in scores):5.2f}" for threshold in SCORE_THRESHOLDS
    )
    print(f"{name:58} {len(scores):4}", *shares)


def measure_thresholds(runtime: LocalRuntime, conversations: list[Conversation]) -> None:
    print(
        f"{'Share at or above the threshold':58}    n",
        *(f"{threshold:5.2f}" for threshold in SCORE_THRESHOLDS),
    )
    observations = [{"text": text, "class": "Semantic"} for text, _, _ in CONTEXT_PAIRS]
    results = ServiceStore(runtime.service.ports, "pairs").add_observations(
        {"runId": "r", "userId": "u", "observations": observations}
    )
    get_scores = partial(get_context_scores, runtime, "pairs", "u")
    relevant_scores = [
        get_scores(pair[1]).get(str(result.memory_id), 0)
        for pair, result in zip(CONTEXT_PAIRS, results, strict=True)
    ]
    print_threshold_shares("pairs: the statement, for its message", relevant_scores)
    print_threshold_shares(
        "pairs: anything, for an unrelated message",
        [max(get_scores(pair[2]).values()) for pair in CONTEXT_PAIRS],
    )
    for corpus in ("observations", "turns"):
        evidence_scores = []
        unrelated_scores = []
        for conversation in conversations[:3]:
            turn_ids_by_memory = store_conversation(runtime, corpus, conversation)
            get_scores = partial(get_context_scores, runtime, corpus, conversation.user_id)
            for question in conversation.questions:
                evidence_scores += [
                    score
                    for memory_id, score in get_scores(question.text).items()
                    if turn_ids_by_memory[memory_id] & question.evidence_turn_ids
                ]
            unrelated_scores += [max(get_scores(pair[2]).values()) for pair in CONTEXT_PAIRS]
        print_threshold_shares(f"LoCoMo {corpus}: evidence that is in the top ten", evidence_scores)
        print_threshold_shares(f"LoCoMo {corpus}: anything, for an unrelated message", unrelated_scores)


def measure_languages(runtime: LocalRuntime) -> None:
    """Print what default contexts serve outside the profile, with the configured embedder."""
    samples = json.loads(Path(__file__).with_name("relevance_samples.json").read_text("utf-8"))
    store = ServiceStore(runtime.service.ports, "languages")
    hit_counts = []
    unrelated_counts = []
    for language, sample in samples.items():
        observations = [{"text": text, "class": "Semantic"} for text in sample["facts"]]
        results = store.add_observations(
            {"runId": language, "userId": language, "observations": observations}
        )
        served_ids = {
            query: assemble_context(
                runtime.service.ports,
                make_agent_principal("languages"),
                ContextRequest(query=query, userId=language, profileWords=0),
            ).memory_ids
            for query in (*sample["related"], *sample["unrelated"])
        }
        hit_counts += [
            results[index].memory_id in served_ids[query] for query, index in sample["related"].items()
        ]
        unrelated_counts += [len(served_ids[query]) for query in sample["unrelated"]]
        print(language, hit_counts[-len(sample["related"]) :], unrelated_counts[-len(sample["unrelated"]) :])
    print(f"Related questions that get their fact: {sum(hit_counts)} of {len(hit_counts)}")
    print(f"Facts served for an unrelated question, of 8: mean {statistics.mean(unrelated_counts):.2f}")


def measure_median_ms(function: Callable[[], object], repeat_count: int) -> float:
    durations = []
    for _ in range(repeat_count + 3):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return 1000 * statistics.median(durations[3:])


def measure_latencies(runtime: LocalRuntime, conversations: list[Conversation]) -> None:
    ports = runtime.service.ports
    agent = make_agent_principal("turns")
    sample_conversation = conversations[2]
    turns = [
        replace(turn, session_id=conversation.user_id + turn.session_id)
        for conversation in conversations
        for turn in conversation.items["turns"]
    ]
    small_count = len(store_conversation(runtime, "turns", sample_conversation))
    large_count = len(store_conversation(runtime, "turns", Conversation("many", {"turns": turns}, [])))
    vacuum_database(runtime.logins.admin)
    messages = [{"role": "user", "content": turn.text} for turn in turns[:2000]]
    base_body: dict[str, Any] = {
        "query": sample_conversation.questions[0].text,
        "userId": sample_conversation.user_id,
    }
    cases = {
        f"{small_count} memories": base_body,
        f"{large_count} memories": base_body | {"userId": "many"},
        **{f"{count} turns": base_body | {"recentTurns": messages[:count]} for count in (20, 200, 2000)},
        "2000 turns, limit 100, budget 200,000": base_body
        | {"recentTurns": messages, "limit": 100, "tokenBudget": 200_000},
    }

    def search_in_process(body: dict[str, Any]) -> None:
        search_memories(ports, agent, SearchRequest(query=body["query"], userId=body["userId"]))

    def assemble_in_process(body: dict[str, Any]) -> None:
        assemble_context(ports, agent, ContextRequest(**body))

    def assemble_over_http(body: dict[str, Any]) -> None:
        http.post(runtime.api_url + "/context", json=body).raise_for_status()

    print("Median ms, embedding included: in-process, over HTTP, and a search in-process")
    with httpx.Client(headers={"Authorization": f"Bearer {runtime.issuer.issue_token(agent)}"}) as http:
        for name, body in cases.items():
            print(
                f"{name}:",
                *(
                    f"{measure_median_ms(partial(send_request, body), 15):.1f}"
                    for send_request in (assemble_in_process, assemble_over_http, search_in_process)
                ),
            )


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as data_directory,
        start_local_runtime(Path(data_directory), log_level="WARNING") as runtime,
    ):
        if sys.argv[1] == "languages":
            measure_languages(runtime)
        else:
            measure = {"floors": measure_thresholds, "times": measure_latencies}[sys.argv[1]]
            measure(runtime, load_conversations(Path(sys.argv[2])))


if __name__ == "__main__":
    main()
