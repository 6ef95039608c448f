"""Comparison of statements that differ only in an identifier, path or unit."""

import pytest

from memory_promotion.adapters.rules.judge import RulesJudge
from memory_promotion.domain.judge_labels import Relation, Support
from memory_promotion.domain.memories.case_variants import hash_case_variant
from memory_promotion.text.claim_comparison import can_be_equivalent

CASE_VARIANTS = [
    ("The cap is 5 MB", "The cap is 5 Mb"),
    ("The link does 100MB/s.", "The link does 100Mb/s."),
    ("The plant draws 5 MW.", "The plant draws 5 mW."),
    ("The request is 500m.", "The request is 500M."),
    ("Run the export with -v.", "Run the export with -V."),
    ("Run ls -lr first.", "Run ls -lR first."),
    ("Backups are in /srv/Data.", "Backups are in /srv/data."),
    ("Backups are in ~/Data.", "Backups are in ~/data."),
    ("See https://example.com/Docs for it.", "See https://example.com/docs for it."),
    ("Edit README.md first.", "Edit readme.md first."),
    ("Sort by userId.", "Sort by userID."),
    ("Sort by userId.", "Sort by userid."),
    ("Set HTTP_PROXY first.", "Set http_proxy first."),
    ("Import `Config` there.", "Import `config` there."),
    ("The branch is named Main.", "The branch is named main."),
    ("Write to the Order table.", "Write to the order table."),
]
NAME_VARIANTS = [
    ("Write to the `order` table.", "Write to the `orders` table."),
    ("Write to the order table.", "Please write to the orders table."),
    ("The table is user.", "The table is users."),
    ("The table is named user.", "The table is named users."),
    ('Subscribe to "event".', 'Subscribe to "events".'),
    ("Deploy from the prod branch.", "Deploy from the production branch."),
    ("The directory is docs.", "The directory is documentation."),
    ("Call `remove` first.", "Call `delete` first."),
    ("The cap is 5 Mb", "The cap is 5 megabytes"),
]


@pytest.mark.parametrize(("first", "second"), CASE_VARIANTS + NAME_VARIANTS)
def test_statements_with_different_identifiers_are_not_equivalent(first, second):
    assert hash_case_variant(first) != hash_case_variant(second)
    assert not can_be_equivalent(first, second)
    assert not can_be_equivalent(second, first)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("The cap is 5 MB.", "the cap is  5 MB"),
        ("I use GitHub on my iPhone at 5 PM.", "i use github on my iphone at 5 pm"),
        ("THE BUILD QUEUE IS SLOW", "The build queue is slow"),
        (
            "Mail Ada@Example.com or see https://Example.com/a",
            "mail ada@example.com or see https://example.com/a",
        ),
        ("I run 5 KM and/or swim.", "I run 5 km AND/OR swim."),
    ],
)
def test_case_variant_hash_ignores_case_of_prose(first, second):
    assert hash_case_variant(first) == hash_case_variant(second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Events go to order.", "Events go to orders."),
        ("I query invoice.", "The user queries invoices."),
        ("The user schema lists account.", "The user schema lists accounts."),
        ("Do not run the export with -V.", "Run the export with -v."),
    ],
)
def test_rules_judge_labels_identifier_variants_as_different(first, second):
    assert RulesJudge().relate([(first, second), (second, first)]) == [Relation.DIFFERENT] * 2


@pytest.mark.parametrize(("claim", "passage"), CASE_VARIANTS + NAME_VARIANTS[:5])
def test_passage_does_not_support_claim_with_identifier_variant(claim, passage):
    assert RulesJudge().support([(claim, passage)]) == [Support.SILENT]
