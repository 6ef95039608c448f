"""The limit on credential labels per run, which bounds redaction time."""

from types import SimpleNamespace

import pytest

from memory_promotion.adapters.credential_scanner import CredentialScanner
from memory_promotion.domain.errors import InvalidInput
from memory_promotion.domain.trace import ToolCall, Turn
from memory_promotion.services import label_limit
from memory_promotion.services.runs import redaction

SCANNER = CredentialScanner()
PORTS = SimpleNamespace(credentials=SCANNER)


@pytest.fixture(autouse=True)
def low_label_limit(monkeypatch):
    monkeypatch.setattr(label_limit, "MAX_LABELS", 3)


def make_turn(text="", **fields):
    return Turn(message=0, role="assistant", text=text, **fields)


@pytest.mark.parametrize(
    "turns",
    [
        [make_turn("password " * 50)],
        [make_turn("pw?")] * 4,
        [make_turn("p\\u0077 " * 4)],
        [make_turn("user,password\n" + "ada,otter\n" * 3)],
        [make_turn(calls=[ToolCall(call_id="1", name="run", arguments="password " * 4)])],
    ],
)
def test_run_over_label_limit_is_rejected(turns):
    with pytest.raises(InvalidInput, match=r"messages: has over 3 credential labels"):
        redaction.redact_run(PORTS, None, turns)


def test_run_at_label_limit_is_redacted():
    turns = redaction.redact_run(PORTS, None, [make_turn("password: hunter22")] * 3)

    assert [turn.text for turn in turns] == ["password: [REDACTED]"] * 3


def test_long_assigned_value_is_classified_in_linear_time():
    text = "STRIPE_KEY=" + "A" * 200_000

    assert SCANNER.redact_text(text) == text
