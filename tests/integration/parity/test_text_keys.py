"""Tests that SQL and Python derive the same term keys and number suffixes, by which erasures match text."""

from uuid import UUID

import pytest

from memory_promotion.domain.excerpts.forget_rules import (
    TERM_KEY_LENGTH,
    ForgetRule,
    get_term_keys,
    hash_term_keys,
)
from memory_promotion.domain.promotion.identifying_values import find_identifying_keys, list_value_keys
from memory_promotion.text.terms import extract_terms
from tests.support.api.stored_excerpts import list_stored_texts
from tests.support.api.tenant import assert_success, make_fact, make_user_message
from tests.support.gate_harness import get_month_start

DIGITS = [character for character in map(chr, range(0x10000)) if character.isdecimal()]
TERM_TEXTS = {
    "English": "She is allergic to peanuts, and has a sesame allergy",
    "identifiers": "us-east-1 snake_case_name config.yaml parseHeader v1.20.3 C++ F# abcdefg1 07700900123",
    "accents": "Überempfindlichkeit végétarienne",
    "Cyrillic": "аллергия на арахис",
    "unspaced scripts": "花生过敏 ピーナッツ แพ้ถั่วลิสง",
    "digits of every script": " ".join(digit * 8 for digit in DIGITS),
}


# A statement whose words have vowel signs, and a message that has only an inflected form of one of them.
VOWEL_SIGN_CASES = {
    "Hindi": ("मैं शाकाहारी हूँ", "शाकाहारियों का भोजन कहाँ मिलेगा"),
    "Tamil": ("வேர்க்கடலை ஒவ்வாமை", "வேர்க்கடலையைத் தவிர்க்கவும்"),
}
UNRELATED_TEXT = "The ferry leaves at noon."


def query_term_keys(connection, text):
    rows = connection.execute(
        'SELECT memory.get_term_key(term COLLATE "C") FROM unnest(CAST(%s AS text[])) term',
        [extract_terms(text)],
    )
    return {term_key for (term_key,) in rows}


def send_chat(tenant, *texts):
    tenant.make_user("ada").process_run([make_user_message(text) for text in texts], runId="chat")


def erase_fact(tenant, text):
    """Store `text` as a fact of the run `chat`, and erase it."""
    result = tenant.make_user("ada").post_observation(make_fact(text), runId="chat")
    tenant.erase_data(memoryIds=[result["memoryId"]])


@pytest.mark.parametrize("text", TERM_TEXTS.values(), ids=TERM_TEXTS)
def test_term_keys_are_equal(connection, text):
    assert query_term_keys(connection, text) == get_term_keys(text)


@pytest.mark.parametrize("word", ["शाकाहारी", "வேர்க்கடலை"], ids=["Hindi", "Tamil"])
def test_only_sql_truncates_word_with_vowel_signs(connection, word):
    rule_id = UUID(int=1)
    stored_rule = ForgetRule(
        rule_id=rule_id, requested_at=get_month_start(1), term_hashes=hash_term_keys({word}, rule_id)
    )

    assert stored_rule.is_match(get_term_keys(word))
    assert query_term_keys(connection, word) == {word[:TERM_KEY_LENGTH]}


@pytest.mark.one_adapter
@pytest.mark.parametrize(("statement", "inflected_text"), VOWEL_SIGN_CASES.values(), ids=VOWEL_SIGN_CASES)
def test_erasure_covers_words_with_vowel_signs(tenant, statement, inflected_text):
    send_chat(tenant, statement, inflected_text, UNRELATED_TEXT)
    assert len(list_stored_texts(tenant)) == 3

    erase_fact(tenant, statement)
    assert list_stored_texts(tenant) == [UNRELATED_TEXT]

    send_chat(tenant, statement, UNRELATED_TEXT, "The tide turns at six.")
    assert set(list_stored_texts(tenant)) == {UNRELATED_TEXT, "The tide turns at six."}


@pytest.mark.one_adapter
@pytest.mark.parametrize("statement", [case[0] for case in VOWEL_SIGN_CASES.values()], ids=VOWEL_SIGN_CASES)
def test_forget_request_covers_words_with_vowel_signs(tenant, statement):
    send_chat(tenant, statement, UNRELATED_TEXT)
    assert statement in list_stored_texts(tenant)

    assert_success(tenant.make_user("ada").post("/forget", query=statement))

    assert list_stored_texts(tenant) == [UNRELATED_TEXT]


# A stated number, another text, and whether that text repeats the number.
NUMBER_CASES = {
    "same grouping": ("07700 900123", "07700 900123", True),
    "other grouping and prefix": ("07700 900123", "+44 (7700) 90-01-23", True),
    "dots and slashes": ("0770/090.0123", "07700900123", True),
    "followed by another number": ("07700900123", "07700 900123, 07700 900456", True),
    "seven digits": ("555-0123", "2025550123", True),
    "other eighth digit from the end": ("15550123", "25550123", True),
    "other seventh digit from the end": ("15550123", "16550123", False),
    "three separators": ("07700900123", "077009 - 00123", False),
    "no-break spaces": ("07700900123", "07700\u00a0900\u202f123", True),
    "non-breaking hyphens": ("0770\u2011090\u20110123", "07700900123", True),
    "direction marks": ("07700900123", "07700 \u200e900\u2060123", True),
    "fullwidth digits": ("０７７００９００１２３", "07700 900123", True),
    "Arabic digits": ("٠٧٧٠٠ ٩٠٠١٢٣", "٠٧٧٠٠٩٠٠١٢٣", True),
    "Devanagari digits": ("०७७०० ९००१२३", "०७७००९००१२३", True),
    "first of two, fullwidth comma": ("电话是13812345678，13987654321", "Dialing 138-1234-5678", True),
    "second of two, fullwidth comma": ("电话是13812345678，13987654321", "Dialing 139-8765-4321", True),
    "first of two, ASCII comma": ("13812345678,13987654321", "138-1234-5678", True),
    "first of two, no-break space": ("13812345678\u00a013987654321", "138-1234-5678", True),
    "first of two formatted, comma": ("415-555-0132, 415-555-0199", "4155550132", True),
    "first of two formatted, space": ("415 555 0132 415 555 0199", "4155550132", True),
    "second of three formatted": ("555-0132/555-0199/555-0177", "4155550199", True),
    "one group before a short number": ("13812345678 24 hours a day", "138-1234-5678", True),
    "formatted before a comma and a short number": ("138-1234-5678，24小时", "13812345678", True),
    "formatted before a parenthesis": ("138-1234-5678（24小时）", "13812345678", True),
    "formatted before a slash": ("415-555-0132/33", "4155550132", True),
    "same prefix": ("+1 415 555 0132", "+1 415 555 0199", False),
    "same prefix as both of two": ("415-555-0132, 415-555-0199", "415-555-0177", False),
}


@pytest.mark.parametrize(("statement", "text", "is_repeated"), NUMBER_CASES.values(), ids=NUMBER_CASES)
def test_long_number_matches_in_both_languages(connection, statement, text, is_repeated):
    identifying_keys = find_identifying_keys(statement, get_term_keys(statement))
    number_keys = {key for key in identifying_keys if key.startswith("#")}

    [(suffixes, joined_text)] = connection.execute(
        "SELECT memory.list_number_suffixes(%s), memory.join_digit_groups(%s)", [statement, text]
    )

    assert {f"#{suffix}" for suffix in suffixes} == number_keys
    assert any(suffix in joined_text for suffix in suffixes) is is_repeated
    assert bool(number_keys & list_value_keys(text)) is is_repeated


def test_number_that_a_remaining_memory_has_is_not_identifying():
    statement = "415-555-0132, 415-555-0199"
    distinctive_keys = get_term_keys(statement) - get_term_keys("415-555-0132")

    identifying_keys = find_identifying_keys(statement, distinctive_keys)

    assert identifying_keys.isdisjoint(list_value_keys("4155550132"))
    assert identifying_keys & list_value_keys("4155550199")


@pytest.mark.one_adapter
def test_erasure_withdraws_excerpt_with_first_of_two_adjacent_numbers(tenant):
    send_chat(tenant, "Dialing 138-1234-5678", UNRELATED_TEXT)
    assert len(list_stored_texts(tenant)) == 2

    erase_fact(tenant, "电话是13812345678，13987654321")

    assert list_stored_texts(tenant) == [UNRELATED_TEXT]
