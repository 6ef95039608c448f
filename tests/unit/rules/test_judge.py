"""Decisions that the rule-based judge makes without loading the entailment model."""

import csv
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memory_promotion.adapters.rules import judge
from memory_promotion.domain.judge_labels import Relation, Support

with (Path(__file__).parents[3] / "benchmarks/relation_pairs.tsv").open(encoding="utf-8") as pairs_file:
    LABELLED_PAIRS = list(csv.DictReader(pairs_file, delimiter="\t", quoting=csv.QUOTE_NONE))


@pytest.fixture(autouse=True, scope="module")
def disabled_entailment_model():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            judge,
            "EntailmentModel",
            lambda: pytest.fail("RulesJudge must not load EntailmentModel for these inputs."),
        )
        yield


def relate_in_both_orders(first, second):
    return set(judge.RulesJudge().relate([(first, second), (second, first)]))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Invoices go out on the 5th of each month", "Invoices are sent on the 5th of every month"),
        ("The user prefers dark mode", "User likes dark mode best"),
        ("I live in Oslo", "The user resides in Oslo."),
        ("Logs are kept for thirty days", "Logs are retained for 30 days"),
        ("Maria manages the team", "The team is managed by Maria"),
        ("The team deploys on Fridays", "Every Friday, the team deploys"),
        ("My favourite colour is blue", "Blue is my favorite color"),
        ("I am allergic to peanuts", "I have a peanut allergy"),
        ("The user enjoys hiking", "The user likes to hike"),
    ],
)
def test_paraphrase_is_labelled_same(first, second):
    assert relate_in_both_orders(first, second) == {Relation.SAME}


@pytest.mark.parametrize(
    ("negation", "claim"),
    [
        ("I no longer want weekly reports", "I want weekly reports"),
        ("I don't want weekly reports any more", "I still want weekly reports"),
        ("The user does not eat meat", "The user eats meat"),
        ("We never deploy on Fridays", "We deploy on Fridays"),
    ],
)
def test_claim_and_its_negation_replace_each_other(negation, claim):
    assert relate_in_both_orders(negation, claim) == {Relation.REPLACES}


@pytest.mark.parametrize(
    ("new_text", "stored_text", "expected"),
    [
        ("I moved to Oslo.", "I live in Paris", Relation.REPLACES),
        ("I moved to Oslo.", "The user lives in Paris.", Relation.REPLACES),
        ("I moved to Oslo.", "Lives in Paris", Relation.REPLACES),
        ("My manager is Bo.", "User's manager is Ann", Relation.REPLACES),
        ("I moved to Oslo.", "Lives in Oslo", Relation.DIFFERENT),
        ("I moved to Oslo.", "Ann lives in Paris", Relation.DIFFERENT),
        ("I moved to Postgres.", "I live in Paris", Relation.DIFFERENT),
    ],
)
def test_new_value_replaces_only_same_single_valued_user_fact(new_text, stored_text, expected):
    assert relate_in_both_orders(new_text, stored_text) == {expected}


@pytest.mark.parametrize("row", LABELLED_PAIRS, ids=lambda row: row["second"])
def test_labelled_pair_is_never_incorrectly_merged_or_replaced(row):
    assert relate_in_both_orders(row["first"], row["second"]) <= {Relation(row["label"]), Relation.DIFFERENT}


@given(st.text(), st.text())
def test_relation_is_symmetric(first, second):
    assert len(relate_in_both_orders(first, second)) == 1


@pytest.mark.parametrize(
    ("claim", "passage", "expected"),
    [
        ("Logs are kept for 30 days", "# Retention\n> Logs are retained\n> for thirty days.", Support.STATED),
        ("数据库每周日备份", "数据库每周日备份。日志保留三十天。", Support.STATED),
        ("v8.4 works", "v8.3 is old. v8.4 does not work.", Support.CONTRADICTED),
        ("v8.4 works", "v8.4 works. That is no longer true.", Support.SILENT),
        ("v8.4 works", "Does v8.4 work?", Support.SILENT),
        ("v8.4 works", "If v8.4 works, we upgrade.", Support.SILENT),
        ("v8.4 works", "The cafeteria serves soup.", Support.SILENT),
        ("Service A uses Redis", "Service A uses Kafka.", Support.SILENT),
        ("Service A uses Redis", "Service B uses Redis.", Support.SILENT),
        ("Maria Costa owns billing", "Tom Costa owns billing.", Support.SILENT),
        ("v8.4 works", "", Support.SILENT),
        ("", "v8.4 works", Support.SILENT),
    ],
)
def test_support_for_simple_passage_is_decided_without_model(claim, passage, expected):
    assert judge.RulesJudge().support([(claim, passage)]) == [expected]
