"""Statement boundaries, authorship, tool call status and JSON parsing in extraction."""

import pytest

from memory_promotion.adapters.models.chat import UnusableReply, parse_json_response
from memory_promotion.adapters.rules.model import RulesModel
from memory_promotion.adapters.rules.tool_calls import build_tool_steps
from memory_promotion.domain.runs.authorship import Authorship, assess_authorship
from memory_promotion.domain.runs.grounding import GroundingChecker
from memory_promotion.domain.runs.message_parser import read_messages
from memory_promotion.domain.trace import Trace, Turn
from memory_promotion.integrations.transcript import build_transcript
from memory_promotion.text.sentences import split_sentences

LOG_LINE = "ERROR: fan stopped"


def make_trace(messages):
    return Trace(
        **dict.fromkeys(["project_id", "agent_id", "outcome", "occurred_at"]),
        user_id="ada",
        run_id="r",
        scope="User",
        used_memory_ids=[],
        turns=read_messages(messages),
    )


def extract_findings(text):
    trace = make_trace([{"role": "user", "content": text}])
    findings = RulesModel().extract(trace, 0).statements
    assert all(GroundingChecker(trace.turns).check_finding(finding).is_grounded for finding in findings)
    return findings


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It closes on Oct. 3. Be quick.", ["It closes on Oct. 3.", "Be quick."]),
        (
            "Ms. Roy owes approx. 40 euros on Fri. at noon.",
            ["Ms. Roy owes approx. 40 euros on Fri. at noon."],
        ),
        ("Call me. Forget my address.", ["Call me.", "Forget my address."]),
        ("Sad :( It rained. It froze :)", ["Sad :( It rained.", "It froze :)"]),
        ("Import System.IO first.", ["Import System.IO first."]),
        ("We close on\nMondays\nAsk Kim", ["We close on\nMondays", "Ask Kim"]),
        ("hi\ni keep bees", ["hi", "i keep bees"]),
    ],
)
def test_split_sentences_finds_sentence_boundaries(text, expected):
    assert split_sentences(text) == expected


def test_sentence_boundaries_do_not_depend_on_window_offset():
    sentences = [f"Hive {number} é opens on Oct. 3." for number in range(1_000)]

    assert split_sentences(" ".join(sentences)) == sentences


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Remember that we never merge\nwithout a review.", ["We never merge without a review."]),
        ("Remember that the shop closes\nMonday evenings.", ["The shop closes Monday evenings."]),
        ("Remember that the lease ends on Oct. 31.", ["The lease ends on Oct. 31."]),
        ("Remember that you may reboot it. But only at night.", ["You may reboot it. But only at night."]),
        (
            "Remember that you may reboot it.\n\nUnless Kim objects.",
            ["You may reboot it. Unless Kim objects."],
        ),
        ("Remember that you may reboot it. Kim has to agree.", ["You may reboot it. Kim has to agree."]),
        ("You may reboot it. It needs a ticket. Remember that.", ["You may reboot it. It needs a ticket."]),
        ("Remember this:\n- gate 2 sticks\n- bay 4 leaks\n\nBye now", ["Gate 2 sticks; bay 4 leaks"]),
        ("Remember the order:\n\n1. Drain\n2. Flush", ["The order: 1. Drain; 2. Flush"]),
        ("Please remember the following:\nGate 2 sticks.\nBay 4 leaks.", ["Gate 2 sticks. Bay 4 leaks."]),
        ("Remember this. Gate 2 sticks.", ["Gate 2 sticks."]),
        ("Remember these:\n* I live in Turku\n* I work at Wexo", ["I live in Turku.", "I work at Wexo."]),
        ('Remember that the sign says "Shut. Back soon."', ['The sign says "Shut. Back soon."']),
        ("Remember to always run ```make lint``` first.", ["Always run ```make lint``` first."]),
        ("I eat fish. But only on holiday.", ["I eat fish. But only on holiday."]),
        ("I eat fish; only on holiday.", ["I eat fish, only on holiday."]),
        ("Remember that gate 2 sticks. Book a mechanic.", ["Gate 2 sticks."]),
        ("Remember that gate 2 sticks. I live in Turku.", ["Gate 2 sticks.", "I live in Turku."]),
        ("Remember that gate 2 sticks. Remember that bay 4 leaks.", ["Gate 2 sticks.", "Bay 4 leaks."]),
        ("i live in turku\ni love jazz", ["I live in turku.", "I love jazz."]),
        ("Remember that you may reboot. Make sure it is late.", ["You may reboot. Make sure it is late."]),
        ("Always deploy to staging. If the build is green.", []),
        ("Remember that gate 2 sticks. Good luck!", ["Gate 2 sticks."]),
        ("Remember this:", []),
        ("Remember this rule.\n\nNo merges on Monday.", ["No merges on Monday."]),
        ("Remember this rule: no merges on Monday.", ["No merges on Monday."]),
        ("No merges on Monday. Remember this rule. Thanks!", ["No merges on Monday."]),
        (
            "Remember these two things for later:\n- gate 2 sticks\n- bay 4 leaks",
            ["Gate 2 sticks; bay 4 leaks"],
        ),
        ("Remember this address.\n\n4 Elm Road", ["This address: 4 Elm Road"]),
        ("Remember this gate sticks.", ["This gate sticks."]),
        ("Remember that to build you run make.", ["To build you run make."]),
        ("Remember that to build you run\n```\nmake\n```", []),
        ("Remember that we build like this.\n\n```\nmake\n```", []),
        ("Always format with\n```\nruff\n```", []),
        ("Remember that I use Python\n```\nimport os\n```", ["I use Python"]),
        ("Remember that gate 2 sticks\n<document>\nText\n</document>", ["Gate 2 sticks"]),
        ("Remember that you may reboot. Now book a taxi. Pay by card.", ["You may reboot."]),
        ("Remember that you may reboot. What time is it?", ["You may reboot."]),
        ("Remember that you may reboot. I live in Turku.", ["You may reboot.", "I live in Turku."]),
        ("Remember that you may reboot. OK? But ask me.", ["You may reboot. But ask me."]),
        ("Remember that you may reboot. Remember that Kim must agree.", ["You may reboot. Kim must agree."]),
        ("You may refund. Give $5 or less. Remember that.", ["You may refund. Give $5 or less."]),
        ("You may reboot. Remember that. Get Kim to agree.", ["You may reboot. Get Kim to agree."]),
        ("Remember to always use tabs. Fix the parser.", ["Always use tabs."]),
        ("Always reply in Dutch, as long as I do.", ["Always reply in Dutch, as long as I do."]),
        (
            "Always book the cheapest fare. But ask me first.",
            ["Always book the cheapest fare. But ask me first."],
        ),
        (
            "Always use tabs, because I like tabs, except in YAML.",
            ["Always use tabs, because I like tabs, except in YAML."],
        ),
        ("I live in Ft. Myers.", ["I live in Ft. Myers."]),
        ("<p>I work at <s>Acme</s> Wexo.</p>", ["I work at Wexo."]),
        (
            '<p>I work at <span style="text-decoration: line-through"><span>A</span>B</span> Wexo.</p>',
            ["I work at Wexo."],
        ),
        ("I work at ~~Acme~~ Wexo.", ["I work at Wexo."]),
        ("Remember these.", []),
        ("Remember to always start with:\n```\nmake\n```\nIt is quick.", []),
        pytest.param(f"Remember that you may {'really ' * 2_000}reboot it at night.", [], id="too long"),
    ],
)
def test_statement_is_extracted_whole_or_not_at_all(text, expected):
    assert [finding.text for finding in extract_findings(text)] == expected


@pytest.mark.parametrize("separator", [" ", "\n", "\n\n"])
@pytest.mark.parametrize(
    "condition",
    [
        "Give at most $50.",
        "But ask me first.",
        "Get Dana to sign off.",
        "Please not during business hours.",
        "Keep it under $50!",
        "Could you ask me first?",
    ],
)
def test_permission_keeps_its_condition(separator, condition):
    for permission in ("You can refund orders.", "It's fine to refund orders."):
        findings = extract_findings(f"Remember that {permission}{separator}{condition}")

        assert [finding.text for finding in findings] == [f"{permission} {condition}"]


def test_long_list_is_one_grounded_statement():
    [finding] = extract_findings("Remember the bays:\n" + "\n".join(f"- bay {bay}" for bay in range(20)))

    assert finding.text.endswith("bay 18; bay 19")


def test_fact_with_condition_is_not_single_valued():
    assert [fact.cardinality for fact in extract_findings("I live in Nice. But only in June.")] == ["many"]


@pytest.mark.parametrize(
    "text", ["Hi Ada! I live in Turku. Love, Kai!", "I live in Turku. What should I reply?"]
)
def test_fact_in_letter_is_tentative(text):
    assert [fact.is_tentative for fact in extract_findings(text)] == [True]


@pytest.mark.parametrize(
    ("text", "speaker", "user_id", "expected"),
    [
        ("Hello", None, "ada", Authorship.CERTAIN),
        ("Hello", "User", "ada", Authorship.CERTAIN),
        ("Hello", "user_proxy", "ada", Authorship.CERTAIN),
        ("Hello", "Robert", "bob", Authorship.DOUBTFUL),
        ("Hello", "Åda Byron", "ada.b@example.com", Authorship.CERTAIN),
        ("Hello", "Ada Byron", "abyron7", Authorship.CERTAIN),
        ("Hello", "U-17", "u-17", Authorship.CERTAIN),
        ("Hello", "Kai Byron", "ada.byron", Authorship.DOUBTFUL),
        ("Hello", "Ada", "adam", Authorship.DOUBTFUL),
        ("Hello", "Kai", "user-3f9a0c", Authorship.UNVERIFIED),
        ("> Hello", None, "ada", Authorship.DOUBTFUL),
        ("Hi Ada,\nI moved.", None, "ada", Authorship.DOUBTFUL),
        ("I moved.\nKind regards,\nKai", None, "ada", Authorship.DOUBTFUL),
    ],
)
def test_authorship_depends_on_speaker_name_and_message_format(text, speaker, user_id, expected):
    assert assess_authorship(Turn(message=0, role="user", text=text, speaker=speaker), user_id) is expected


@pytest.mark.parametrize(
    ("fields", "expected_error"),
    [
        ({"content": LOG_LINE}, "fan stopped"),
        ({"content": LOG_LINE, "is_error": False}, None),
        ({"content": LOG_LINE, "isError": False}, None),
        ({"content": LOG_LINE, "status": "success"}, None),
        ({"content": LOG_LINE, "error": False}, None),
        ({"content": LOG_LINE, "error": {}}, None),
        ({"content": LOG_LINE, "error": {"code": 0, "message": ""}}, None),
        ({"content": LOG_LINE, "error": None}, "fan stopped"),
        ({"content": '{"error": "fan stopped"}', "is_error": False}, None),
        ({"content": '{"ok": true, "errors": ["fan stopped"]}'}, None),
        ({"content": "All quiet", "error": True}, "All quiet"),
        ({"content": "All quiet", "error": "Timeout"}, "Timeout"),
        ({"content": "All quiet", "success": False}, "All quiet"),
    ],
    ids=str,
)
@pytest.mark.parametrize("convert_messages", [list, build_transcript])
def test_explicit_tool_status_takes_precedence_over_result_text(fields, expected_error, convert_messages):
    call = {"role": "assistant", "tool_calls": [{"id": "1", "name": "read_log"}]}

    [step] = build_tool_steps(
        make_trace(convert_messages([call, {"role": "tool", "tool_call_id": "1", **fields}]))
    )

    assert step.error == expected_error
    assert step.result.text.endswith(fields["content"])


@pytest.mark.parametrize(
    "template",
    [
        "%s",
        "```json\n%s\n```",
        "Here it is:\n```\n%s\n```\nAsk if you need {more}.",
        '<think>Perhaps {"text": "draft"}, or {"</think>\n```json\n%s\n```',
        'Perhaps {"text": "draft"}.</think>%s',
    ],
)
def test_json_response_is_parsed_despite_reasoning_and_code_fences(template):
    assert parse_json_response(template % '{"text": "``` </think> {"}') == {"text": "``` </think> {"}


@pytest.mark.parametrize(
    "response_text", ["No.", '<think>{"a": 1}', '{"a": 1} or {"a": 2}', '{"a": ' * 5_000], ids=len
)
def test_response_without_exactly_one_json_object_is_unusable(response_text):
    with pytest.raises(UnusableReply):
        parse_json_response(response_text)
