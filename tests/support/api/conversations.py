"""Sends conversations as runs, and reads the contexts that they produce."""

import html
import re

from tests.support.api.tenant import assert_success

_ELEMENT_PATTERN = re.compile(r"<(memory|excerpt) ([^<>]*)>([^<]*)</\1>")

# Unrelated statements of one user, which compete for rank with the statement under test.
DISTRACTORS = [
    f"I {verb} {activity} {time_phrase}, and my {relative} came along for most of the afternoon."
    for verb, activity in [
        ("visited", "the harbour museum"),
        ("repainted", "the garden fence"),
        ("watched", "a documentary about glaciers"),
        ("finished", "a thousand-piece puzzle"),
        ("attended", "a lecture on Roman roads"),
        ("photographed", "the old railway bridge"),
        ("tuned", "the piano in the hall"),
        ("sorted", "the stamp collection"),
    ]
    for time_phrase, relative in [
        ("on Sunday", "cousin"),
        ("in spring", "uncle"),
        ("at Easter", "niece"),
        ("in May", "aunt"),
    ]
]


def make_messages(*texts):
    """Return messages with alternating roles, starting with the user."""
    return [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]


def send_chat(tenant, *texts, day=None, **fields):
    """Submit a run and return it once it has completed. `day` is a day of March 2026."""
    date_fields = {"occurredAt": f"2026-03-{day:02}T10:00:00Z"} if day else {}
    run = tenant.service.process_run(make_messages(*texts), **{"userId": "ada", **date_fields, **fields})
    assert run["status"] == "completed"
    return run


def send_distractors(tenant):
    send_chat(tenant, *(text for statement in DISTRACTORS for text in (statement, "Noted.")), day=1)


def get_context(tenant, query, **fields):
    return assert_success(tenant.service.post("/context", query=query, **{"userId": "ada", **fields}))


def get_prompt_text(tenant, query, **fields):
    """Return the texts of the served memories and excerpts, without their markup."""
    return "\n".join(text for _, text in parse_elements(get_context(tenant, query, **fields)["recalled"]))


def parse_elements(markup):
    """Return the attributes and the text of each element."""
    return [
        (dict(re.findall(r'(\w+)="([^"]*)"', attributes)), html.unescape(text))
        for _, attributes, text in _ELEMENT_PATTERN.findall(markup)
    ]


def get_section(markup, name):
    section = re.search(rf"<{name}>.*</{name}>", markup, re.DOTALL)
    return section[0] if section else ""


def search_excerpts(tenant, query, **fields):
    return assert_success(
        tenant.service.post("/search", query=query, **{"userId": "ada", "limit": 100, **fields})
    )["excerpts"]


def search_excerpt_texts(tenant, query, **fields):
    return [excerpt["text"] for excerpt in search_excerpts(tenant, query, **fields)]
