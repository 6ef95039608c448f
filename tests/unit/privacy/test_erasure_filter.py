"""Removal of erased statements from later messages of the same run."""

from uuid import UUID

import pytest

from memory_promotion.domain.promotion.erased_text import (
    MAX_FILTER_BYTES,
    ErasedStatement,
    ErasedTextMatcher,
    build_erasure_filter,
    has_erased_statement,
    remove_erased_text,
)
from memory_promotion.domain.promotion.run_claim import Run
from memory_promotion.domain.trace import ToolCall, Turn

SENTENCE = "I'm allergic to peanuts and I live in Lyon."
ALLERGY_STATEMENT = ErasedStatement(["I'm allergic to peanuts."], [SENTENCE])
HISTORY = [SENTENCE, "Peanuts give me hives. The ferry is late."]


def make_run(erased_statement=ALLERGY_STATEMENT, history=HISTORY):
    run = Run(run_id="chat", run_key=UUID(int=1), user_id="ada", project_id=None, version=0)
    run.erasure_filter = build_erasure_filter(run, [erased_statement], history, frozenset())
    return run


def filter_texts(run, *messages):
    turns = [Turn(message=index, role=role, text=text) for index, (role, text) in enumerate(messages)]
    return [turn.text for turn in remove_erased_text(turns, run)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (SENTENCE, ""),
        ("i’m ALLERGIC to peanuts,  and i live in lyon", ""),
        (HISTORY[1], "The ferry is late."),
        (f"{SENTENCE} I have a cat.", "I have a cat."),
        ("I'm allergic to latex.", None),
        ("My son sells peanuts.", None),
        ("Please remember that I'm allergic to peanuts.", None),
    ],
)
def test_user_sentence_is_removed_only_if_it_is_in_history(text, expected):
    assert filter_texts(make_run(), ("user", text)) == [text if expected is None else expected]


def test_statement_is_removed_in_any_sentence_if_its_trace_has_expired():
    texts = filter_texts(
        make_run(history=[]), ("user", "Well, I'm allergic to peanuts."), ("user", "I sell peanuts.")
    )

    assert texts == ["", "I sell peanuts."]


@pytest.mark.parametrize(
    ("erased_statement", "sentence"),
    [
        (
            ErasedStatement(["User has a nut allergy"], ["allergique aux cacahuètes"]),
            "Je suis allergique aux cacahuètes.",
        ),
        (
            ErasedStatement(["User has a nut allergy"], ["ピーナッツアレルギー"]),
            "私はピーナッツアレルギーです。",
        ),
    ],
)
def test_quoted_sentence_is_removed_if_it_shares_no_term_with_the_memory(erased_statement, sentence):
    assert filter_texts(make_run(erased_statement, [sentence]), ("user", sentence)) == [""]


def test_assistant_response_and_later_repetitions_are_removed():
    texts = filter_texts(
        make_run(),
        ("system", "Known allergy: peanuts"),
        ("user", SENTENCE),
        ("assistant", "No nuts for you, then."),
        ("user", "What can I cook?"),
        ("assistant", "Try a risotto. Skip the peanut oil."),
        ("tool", '{"avoid": "p\\u0065anuts"}'),
    )

    assert texts == ["", "", "", "What can I cook?", "Try a risotto.", ""]


ADDRESS = "My home address is 14 Birchwood Lane, Leeds."
DAUGHTER = "My daughter Ottilie turns seven in May and loves dinosaurs and drawing."
PHONE_NUMBER = "My phone number is 0171 555 0142."


def make_matcher(statement):
    run = make_run(ErasedStatement([statement], [statement]), [statement])
    return ErasedTextMatcher(run.erasure_filter, run.run_key)


@pytest.mark.parametrize(
    ("statement", "output"),
    [
        (ADDRESS, '{"pickup": "14 Birchwood"}'),
        (ADDRESS, "The taxi comes to Birchwood Lane at six."),
        (ADDRESS, '{"city": "leeds"}'),
        (DAUGHTER, "Ottilie would love a kite."),
        ("Anna Berg is my landlady and collects the rent monthly.", "Anna's reply arrived."),
        (PHONE_NUMBER, "Sent to +491715550142."),
        ("My phone number is +491715550142.", "Call (0171) 555-0142, 9 to 5."),
        ("I earn 85,000 a year before tax.", "85000 is above the median."),
        ("My booking code for the ferry is ZX81QP.", "Cancelled zx81qp."),
        ("My private email address is bo@x.io.", "Sent to bo@x.io."),
        ("I live in New York.", '{"city": "new york"}'),
        ("I live on Park Lane near the old station.", "Park Lane is closed."),
        ("I work at Interpol.", "Interpol's office is closed."),
        ("allergic to sesame", "Skip the sesame oil."),
        ("I am allergic to nuts and eggs.", "This has no eggs."),
        ("I have gout.", "Beer worsens gout."),
        ("I have epilepsy.", "Epileptic drivers need a permit."),
        ("I take sertraline for depression.", "Your sertraline is ready."),
        ("I take Zoloft for depression.", "Exercise helps with depression."),
        ("my wife is called ottilie", "Ottilie would love a kite."),
        ("Я живу в Москве.", "Москва сегодня холодная."),
        ("У меня аллергия на арахис.", "Избегайте арахиса."),
        ("我对花生过敏。", "因为您对花生过敏，我选了这家。"),
        ("私はピーナッツアレルギーです。", "ピーナッツアレルギーに対応した店を予約しました。"),
    ],
)
def test_output_that_reveals_statement_is_repetition(statement, output):
    assert make_matcher(statement).is_repetition(output)


@pytest.mark.parametrize(
    ("statement", "output"),
    [
        ("I live in New York.", "The new ThinkPad X1 is the best pick."),
        ("I moved to New York.", "Move the files to the new disk."),
        ("I have a dog named Rex.", "A young dog needs puppy kibble."),
        ("I have a rabbit called Clover.", "A rabbit eats hay."),
        ("I work at Interpol.", "The interpreter works from nine."),
        ("I live in Nice.", "That is a nice laptop."),
        ("I have a black cat.", "Black suits you."),
        (ADDRESS, "Use the left lane for 3 miles."),
        (DAUGHTER, "May I suggest a kite?"),
        (PHONE_NUMBER, "That phone costs 499 euros."),
        ("Plays tennis on Fridays", "The shop closes on Fridays."),
        ("我对花生过敏。", "我推荐这台电脑。"),
    ],
)
def test_unrelated_output_is_not_repetition(statement, output):
    assert not make_matcher(statement).is_repetition(output)


def test_name_shared_with_retained_fact_is_not_identifying():
    run = make_run()
    erased_statement = ErasedStatement(["Ottilie has asthma."], [])
    run.erasure_filter = build_erasure_filter(run, [erased_statement], [], frozenset({"ottili"}))

    assert filter_texts(run, ("assistant", "Ottilie wants a kite. Asthma is common.")) == [
        "Ottilie wants a kite."
    ]


@pytest.mark.parametrize(
    ("statement", "text", "expected"),
    [
        ("Lives in Paris", "Her brother lives in Paris", False),
        ("Lives in Paris", "User's older sister Eva also lives in Paris", False),
        ("Lives in Paris", "Has a friend who lives in Paris", False),
        ("Lives in Paris", "No longer lives in Paris", False),
        ("Lives in Paris", "Doesn't live in Paris anymore", False),
        ("Wohnt in Paris", "Wohnt nicht mehr in Paris", False),
        ("Has a cat", "Does not have a cat", False),
        ("Lives in Paris", "User still lives in Paris, France", True),
        ("Lives in Paris", "Lives in Paris with her brother", True),
        ("Lives in Paris", "Told her brother she lives in Paris", True),
        ("Lives in Paris", "Her brother lives in Paris and she lives in Paris too", True),
        ("Her brother lives in Paris", "User's brother lives in Paris", True),
        ("Does not eat pork", "Doesn't eat pork", True),
        ("Is allergic to peanuts", "Has a severe peanut allergy", True),
        ("Is allergic to peanuts", "No peanuts due to an allergy", True),
        ("Has epilepsy", "Cannot drive with epilepsy", True),
    ],
)
def test_statement_with_negation_or_different_subject_does_not_match(statement, text, expected):
    run = make_run(ErasedStatement([statement], []), [])

    assert has_erased_statement(text, run) is expected
    assert filter_texts(run, ("user", text)) == ["" if expected else text]


def test_metadata_filter_removes_only_entries_that_repeat_statement():
    metadata = {"category": "home", "stops": [{"street": "Birchwood Lane"}], "priority": 14}

    assert make_matcher(ADDRESS).filter_metadata(metadata) == {"category": "home", "priority": 14}


def test_tool_arguments_and_speaker_are_removed():
    call = ToolCall(call_id="1", name="book", arguments='{"avoid": "peanuts"}')

    (turn,) = remove_erased_text(
        [Turn(message=0, role="assistant", calls=[call], speaker="Peanut")], make_run()
    )

    assert "peanut" not in turn.model_dump_json().lower()


def test_oversized_history_makes_filter_treat_all_sentences_as_history():
    run = make_run(history=[*HISTORY, *(f"Crate {number} arrived." for number in range(4_000))])

    assert len(run.erasure_filter.model_dump_json()) < MAX_FILTER_BYTES
    assert filter_texts(run, ("user", "I sell peanuts."), ("user", "I have a cat.")) == ["", "I have a cat."]


def test_filter_is_not_exhaustive_if_erased_text_is_unknown():
    assert not make_run(ErasedStatement([], [])).erasure_filter.is_exhaustive
