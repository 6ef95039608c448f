"""The rule-based judge with its real entailment model."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from memory_promotion.adapters.local_models.entailment import EntailmentModel
from memory_promotion.adapters.rules import judge as judge_module
from memory_promotion.adapters.rules.judge import RulesJudge
from memory_promotion.domain.judge_labels import Support

CLAIM = "Package v8.4 works with BillingService"
IMPLYING_PASSAGE = "We tested v8.4 of the package against BillingService and it is compatible."


@pytest.fixture(scope="module")
def judge():
    return RulesJudge()


@pytest.mark.parametrize(
    ("premise", "hypothesis", "expected"),
    [
        ("The user prefers dark mode", "User likes dark mode best", (0.0002, 0.9119, 0.0879)),
        ("The limit is 90.", "The limit is 40", (0.9965, 0.0011, 0.0024)),
        (
            "Backups run at night. " + "The office has a kitchen and a garden. " * 30,
            "Backups are slow",
            (0.0126, 0.0079, 0.9795),
        ),
    ],
    ids=["entailed", "contradicted", "long"],
)
def test_entailment_probabilities_match_transformers(premise, hypothesis, expected):
    assert EntailmentModel().score_entailment(premise, hypothesis) == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize(
    ("claim", "passage", "verdict"),
    [
        (
            CLAIM,
            "Release notes. Package v8.4 works well with BillingService. v9 is untested.",
            Support.STATED,
        ),
        (CLAIM, IMPLYING_PASSAGE, Support.IMPLIED),
        (
            "LedgerService uses Redis",
            "LedgerService keeps the books. It uses Redis for locks.",
            Support.STATED,
        ),
        (CLAIM, "Package v8.4 is incompatible with BillingService.", Support.CONTRADICTED),
        (CLAIM, "Package v9 works with BillingService.", Support.CONTRADICTED),
        (
            "Logs are kept for 30 days",
            "Logs are kept for 90 days. Sessions last 30 days.",
            Support.CONTRADICTED,
        ),
        ("The head office is in Lisbon", "The head office is in Porto.", Support.CONTRADICTED),
        (CLAIM, "Package v8.4 works with LedgerService.", Support.SILENT),
        (
            CLAIM,
            "BillingService is owned by the payments team. Package v8.4 came out in March.",
            Support.SILENT,
        ),
        ("Refunds need no approval", "Refunds under $20 need no approval.", Support.SILENT),
        ("Members can cancel for free", "Gold members can cancel for free.", Support.SILENT),
        ("The search timeout is 30 seconds", "The upload timeout is 60 seconds.", Support.SILENT),
        (CLAIM, CLAIM + " and more" * 300 + " is a myth.", Support.SILENT),
    ],
    ids=lambda value: value[:40],
)
def test_support_returns_verdict_for_claim_and_passage(judge, claim, passage, verdict):
    assert judge.support([(claim, passage)]) == [verdict]


def test_concurrent_calls_load_the_model_once(monkeypatch):
    model_loads = []
    monkeypatch.setattr(judge_module, "EntailmentModel", lambda: model_loads.append(1) or EntailmentModel())
    with ThreadPoolExecutor(4) as pool:
        verdicts = list(pool.map(RulesJudge().support, [[(CLAIM, IMPLYING_PASSAGE)]] * 4))
    assert (verdicts, model_loads) == ([[Support.IMPLIED]] * 4, [1])


def test_failed_download_raises_unavailable_on_each_call(tmp_path):
    script = f"""
from {RulesJudge.__module__} import RulesJudge
judge = RulesJudge()
for _ in range(2):
    try:
        judge.support([{(CLAIM, IMPLYING_PASSAGE)!r}])
    except Exception as error:
        print(type(error).__name__)
"""
    empty_cache_environment = os.environ | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    result = subprocess.run(
        [sys.executable, "-c", script], env=empty_cache_environment, capture_output=True, text=True
    )
    assert result.stdout.split() == ["Unavailable"] * 2
