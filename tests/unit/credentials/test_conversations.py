"""Redaction of secrets whose label is in another message. «…» marks the expected redaction."""

import re

import pytest

from memory_promotion.adapters.credential_scanner import CredentialScanner
from memory_promotion.domain.trace import ToolCall, Trace, Turn
from memory_promotion.services.excerpts.stored_traces import redact_stored_trace

SCANNER = CredentialScanner()


def make_turns(texts):
    """Return one turn per text, with roles that alternate between assistant and user."""
    return [
        Turn(message=index, role=("assistant", "user")[index % 2], text=text)
        for index, text in enumerate(texts)
    ]


@pytest.mark.parametrize(
    "templates",
    [
        ["What is your password?", "«Gr33nhouse»"],
        ["What is your password?", "«marmalade»"],
        ["What's the wifi password? I will connect for you.", "Sure, it's «purple otter canoe»."],
        ["Please enter your passphrase.", "«purple-otter-canoe»"],
        ["Password:", "«marmalade»"],
        ["Could you confirm your PIN?", "«4821»"],
        ["And the CVV?", "«123»"],
        ["Please paste your API key.", "Here you go: «abc123def456»"],
        ["I need your username and password.", "ada / «marmalade»"],
        ["I need your user id and your password.", "My id is ada_3668, and «Gr33nhouse»"],
        ["Wie lautet dein Passwort?", "«Sonnenschein»"],
        ["你的密码是什么？", "«Gr33nhouse»"],
        ["I cannot go on without the password.", "«Gr33nhouse»"],
        ["What is your password?", "«Gr33nhouse»", "That did not work. Try again.", "«Bl4ckbird»"],
        ["Hello.", "What's the wifi password?", "It is «Gr33nhouse»."],
        ["Hello.", "What's the wifi password?", "It's «marmalade». Anything else?"],
        ["What is your password?", '"«open the gate»"'],
        ["Hello.", "«Gr33nhouse»", "What is that?", "Sorry, that was my password."],
        ["Hello.", "My password is «marmalade».", "I typed «marmalade» for you."],
        ["Hello.", "My password is «Gr33nhouse».", *["Fine."] * 6, "Earlier you used «Gr33nhouse»."],
        ["What would you like your new password to be?", "«sunflower»"],
        ["What is your password? Can you type it here?", "«marmalade»"],
        ["Please enter the verification code.", "The code is «482913», I think"],
        ["I have changed your password.", "Thanks, «Qw7!zzPa» works."],
        # Conversations without a secret
        ["I have changed your password.", "Thanks. Remember that our cluster is prod-eu-1."],
        ["You'll need the wifi password. Which room are you in?", "1204"],
        ["I need your password later. Tell me your city first.", "Leeds"],
        ["Please enter your password on the login page.", "Crashes."],
        ["Do you remember your password?", "No, I use Windows11 now"],
        ["Did you get the verification code?", "Yes. I moved to 1600 Pennsylvania Avenue."],
        ["What is your password?", "I forgot it."],
        ["What is your password?", "Why do you ask?"],
        ["What is your password?", "No, thanks."],
        ["What is your password?", "I don't know. My order number is AB48213."],
        ["When did you change your password?", "Tuesday"],
        ["Which password manager do you use?", "Enpass"],
        ["Your password has been reset. What is your booking code?", "ZX81QP"],
        ["We never ask you to share your password.", "Brilliant"],
        ["Hello.", "I need to reset my password.", "Certainly! I opened ticket INC48213."],
        ["Hello.", "I need the wifi password.", "Certainly! Ask at the desk in building B204."],
        ["Hello.", "My password is «marmalade».", *["Fine."] * 6, "I like marmalade."],
    ],
)
def test_conversation_is_redacted(templates):
    turns = make_turns([re.sub("[«»]", "", template) for template in templates])
    expected = make_turns([re.sub("«.*?»", "[REDACTED]", template) for template in templates])

    assert SCANNER.redact_turns(turns) == expected
    assert SCANNER.redact_turns(expected) == expected


def test_secret_is_redacted_in_tool_arguments_and_results():
    turns = [
        *make_turns(["What is your password?", "Gr33nhouse"]),
        Turn(
            message=2,
            role="assistant",
            calls=[
                ToolCall(call_id="1", name="type_text", arguments='{"keys": "ada\\nGr33nhouse"}'),
                ToolCall(call_id="2", name="get_wifi_password", arguments="{}"),
            ],
        ),
        Turn(message=3, role="tool", call_id="1", text="Typed Gr33nhouse."),
        Turn(message=4, role="tool", call_id="2", text="Bl4ckbird"),
    ]

    *_, assistant_turn, first_result, second_result = SCANNER.redact_turns(turns)

    assert assistant_turn.calls[0].arguments == '{"keys": "ada\\n[REDACTED]"}'
    assert (first_result.text, second_result.text) == ("Typed [REDACTED].", "[REDACTED]")


@pytest.mark.parametrize(("text", "expected"), [("Gr33nhouse", "[REDACTED]"), ("ZX81QP", "ZX81QP")])
def test_generated_password_at_start_of_window_is_redacted(text, expected):
    assert SCANNER.redact_turns([Turn(message=0, role="user", text=text)])[0].text == expected


def test_stored_trace_redaction_shifts_echo_offsets_and_returns_secrets():
    text = "The password for guests is Gr33nhouse-2 now. You like tea."
    turn = Turn(message=0, role="assistant", text=text, echo_offsets=[text.index("You")])

    trace, fragments = redact_stored_trace(SCANNER, Trace.model_construct(turns=[turn]))

    assert [trace.turns[0].text[offset:] for offset in trace.turns[0].echo_offsets] == ["You like tea."]
    assert fragments == ["Gr33nhouse-2"]
