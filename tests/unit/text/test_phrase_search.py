"""Whole-word phrase matching across scripts, accents and punctuation."""

import pytest

from memory_promotion.text.phrase_search import compile_phrase, fold_for_phrase_search


@pytest.mark.parametrize(
    ("phrase", "text", "is_match"),
    [
        ("Ada", "Made in Canada", False),
        ("Ada", "Adam adapts", False),
        ("Ada", "Canada, says ADA.", True),
        ("Ada", "Ada's idea", True),
        ("Ada", "ada_lovelace", True),
        ("Ada", "ada1985@example.org", True),
        ("Ada", "Adaさんです", True),
        ("Zoe Quill", "Zoë\n  Quill", True),
        ("O'Brien", "Sean O’Brien", True),
        ("O’Brien", "Sean O´Brien", True),
        ("Lukasz Sorensen", "Łukasz Sørensen", True),
        ("Işık Æbelø", "Isik Aebelo", True),
        ("Smith-Jones", "Smith–Jones", True),
        ("Kowalski", "Kowal\u00adski", True),
        ("محمد", "مُحَمَّد", True),
        ("Иван", "диван", False),
        ("राम", "रामायण", False),
        ("田中", "私は田中です", True),
        ("สมชาย", "คุณสมชายมา", True),
        ("민수", "민수가 왔다", True),
        ("דנה", "אמרתי לדנה", True),
        ("علي", "السلام عليكم", False),
        ("555", "15550", False),
        ("555", "ext555.", True),
        ("@ada", "hi@ada", True),
        ("c++", "c++17", True),
        ("\u00ad", "Ada", False),
        ("a.b", "axb", False),
    ],
)
def test_phrase_matches_whole_words(phrase, text, is_match):
    assert bool(compile_phrase(phrase).search(fold_for_phrase_search(text))) is is_match
