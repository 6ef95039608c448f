"""Extraction of search terms: tokenization, normalization and stemming."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from memory_promotion.text.terms import MAX_TERM_LENGTH, extract_terms


def test_terms_are_stemmed_with_duplicates_and_without_stop_words() -> None:
    assert extract_terms("The backups are running; a backup ran.") == ["backup", "run", "backup", "ran"]


@pytest.mark.parametrize("text", ["", " \n", "... -- _ '", "the of", "🙂", "\u0301", "\ud800\x00"])
def test_text_without_words_has_no_terms(text: str) -> None:
    assert extract_terms(text) == []


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Café", "cafe"),
        ("cafe\u0301", "cafe"),
        ("STRASSE", "Straße"),
        ("İstanbul", "istanbul"),
        ("Łódź", "lodz"),
        ("οδός", "ΟΔΟΣ"),
        ("ёлка", "елка"),
        ("كَتَبَ", "كتب"),
        ("ＰＲ－８９２", "PR-892"),
        ("ﾃﾞｰﾀ", "データ"),
        ("data\u00adbase", "database"),
        ("Acme™", "Acme"),
        ("Alice’s", "Alice"),
        ("the users' files", "user file"),
        ("doesn’t deploy", "does not deploy"),
        ("cannot", "can't"),
        ("Use v8.4.", "use v8.4"),
    ],
)
def test_spelling_variants_have_equal_terms(first: str, second: str) -> None:
    assert extract_terms(first) == extract_terms(second) != []


@pytest.mark.parametrize(
    ("first", "second"), [("ข้าว", "ขาว"), ("कुल", "कल"), ("がき", "かき"), ("C++", "C#"), ("v8.4", "v8.5")]
)
def test_distinct_words_have_different_terms(first: str, second: str) -> None:
    assert extract_terms(first) != extract_terms(second)


def test_negations_are_not_stop_words() -> None:
    assert extract_terms("no not never without") == ["no", "not", "never", "without"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("v8.4", ["v8.4", "8.4", "v8", "4"]),
        ("PR-892", ["pr-892", "pr", "892"]),
        ("eu-west-1", ["eu-west-1", "eu", "west", "1"]),
        ("get_user_details", ["get_user_details", "get", "user", "detail"]),
        ("BillingService", ["billingservic", "bill", "servic"]),
        ("HTTPServer", ["httpserver", "http", "server"]),
        ("APIs", ["api"]),
        ("हिन्दी", ["हिन्दी"]),
        ("周日备份", ["周日", "日备", "备份", "周", "日", "备", "份"]),
    ],
)
def test_compound_words_are_indexed_whole_and_by_parts(text: str, expected: list[str]) -> None:
    assert extract_terms(text) == expected


@pytest.mark.parametrize(
    ("query", "memory_text"),
    [
        ("PR 892", "Fixed in PR-892."),
        ("PR 892", "Fixed in PR892."),
        ("billingservice", "BillingService's owner"),
        ("billing services", "app.BillingService"),
        ("postgresql", "PostgreSQL"),
        ("备份", "数据库每周日凌晨备份"),
        ("猫", "我的猫很可爱"),
        ("MySQL v8.4 升级", "把MySQL升级到v8.4。"),
        ("サーバー", "本番サーバーを再起動する"),
        ("백업", "데이터베이스 백업은 일요일"),
        ("ข้อมูล AWS", "สำรองข้อมูลบนAWSทุกวัน"),
        ("ລາວ", "ພາສາລາວ"),
        ("ខ្មែរ", "ភាសាខ្មែរ"),
        ("မြန်မာ", "မြန်မာဘာသာ"),
    ],
)
def test_memory_terms_include_all_query_terms(query: str, memory_text: str) -> None:
    assert extract_terms(query)
    assert set(extract_terms(query)) <= set(extract_terms(memory_text))


@pytest.mark.parametrize("repeated_text", ["x", "a-", "aB", "ß", "9.", "\u0301\u0316", "\u0e49", "备"])
def test_terms_do_not_exceed_max_length(repeated_text: str) -> None:
    terms = extract_terms("กa" + repeated_text * 20_000)
    assert terms
    assert all(0 < len(term) <= MAX_TERM_LENGTH for term in terms)


def test_stemming_is_thread_safe() -> None:
    stems = [f"zor{vowel}{consonant}k" for vowel in "aeiou" for consonant in "lmnr"]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(extract_terms, [stem + "ing" for stem in stems])) == [[stem] for stem in stems]
