"""Result rows and their targets, formatted as text and as JSON."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

MEMORY_PROMOTION = "Memory Promotion"
MEMORY_PROMOTION_RERANKED = f"{MEMORY_PROMOTION} reranked"
MEM0 = "mem0"
LANGGRAPH = "LangGraph"
BM25 = "BM25"
HINDSIGHT = "Hindsight"
HINDSIGHT_CROSS_ENCODER = "Hindsight cross-encoder"


def format_tuned_name(peer: str) -> str:
    return f"{peer} tuned"


@dataclass(frozen=True)
class Target:
    bound: Literal["at least", "at most"]
    value: float
    reason: str = ""
    column: str = MEMORY_PROMOTION


@dataclass(frozen=True)
class Row:
    label: str
    values: dict[str, float]
    digits: int = 2
    target: Target | None = None
    note: str = ""
    # Set on the rows that the chart shows.
    better: Literal["higher", "lower"] | None = None

    @property
    def is_target_met(self) -> bool | None:
        if not self.target:
            return None
        return self.target.column in self.values and not self.is_outside_target(
            self.values[self.target.column]
        )

    def is_outside_target(self, value: float) -> bool:
        if not self.target:
            return False
        return value < self.target.value if self.target.bound == "at least" else value > self.target.value

    def format_value(self, value: float) -> str:
        return f"{value:,.{self.digits}f}"


def format_heading(environment_info: dict[str, str]) -> str:
    return ", ".join(f"{name} {value}" for name, value in environment_info.items())


def format_table(title: str, rows: list[Row]) -> str:
    columns = list(dict.fromkeys(name for row in rows for name in row.values))
    columns.sort(key=lambda name: not name.startswith(MEMORY_PROMOTION))
    lines = [[title, *columns, ""]]
    for row in rows:
        value_cells = (row.format_value(row.values[name]) if name in row.values else "-" for name in columns)
        lines.append(
            [row.label, *value_cells, "; ".join(filter(None, (_format_target_status(row), row.note)))]
        )
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    return "".join(
        "\n"
        + "  ".join(
            [label.ljust(widths[0]), *map(str.rjust, value_cells, widths[1:-1], strict=True), remark]
        ).rstrip()
        for label, *value_cells, remark in lines
    )


def format_summary(rows: list[Row], is_quick: bool) -> str:
    target_results = [row.is_target_met for row in rows if row.target]
    caveat = ", at --quick sizes; the targets are set for the full sizes" if is_quick else ""
    return f"\n{target_results.count(True)} of {len(target_results)} targets met{caveat}."


def write_json(
    rows: list[Row], environment_info: dict[str, str], raw_results: dict[str, Any], path: Path
) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    document = {
        "setting": environment_info,
        "rows": [asdict(row) | {"met": row.is_target_met} for row in rows],
    }
    document |= raw_results
    path.write_text(json.dumps(document, indent=2) + "\n", "utf-8")


def _format_target_status(row: Row) -> str:
    if not row.target:
        return ""
    reason = f" ({row.target.reason})" if row.target.reason else ""
    status = "met" if row.is_target_met else "MISSED"
    return f"{status}: {row.target.bound} {row.format_value(row.target.value)}{reason}"
