"""Formatting of the benchmark comparison table."""

from benchmarks.peers.report import BM25, MEMORY_PROMOTION, Row, Target, format_table


def test_table_aligns_values_and_reports_missed_target():
    rows = [
        Row("Recall", {BM25: 0.8, MEMORY_PROMOTION: 0.75}, target=Target("at least", 0.8)),
        Row("Calls", {MEMORY_PROMOTION: 1}, 0),
    ]

    assert format_table("title", rows).splitlines()[1:] == [
        "title   Memory Promotion  BM25",
        "Recall              0.75  0.80  MISSED: at least 0.80",
        "Calls                  1     -",
    ]
