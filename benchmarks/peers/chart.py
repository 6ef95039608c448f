"""Draws a bar chart for each row that compares the systems."""

from pathlib import Path
from textwrap import fill

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.peers.report import MEMORY_PROMOTION, Row, format_heading

COLUMN_COUNT = 2
# Keep text as SVG text, and fix the hash salt so that equal results give an identical file.
CHART_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "benchmark", "font.size": 10}


def draw_chart(rows: list[Row], environment_info: dict[str, str], path: Path) -> None:
    chart_rows = [row for row in rows if row.better]
    if not chart_rows:
        return
    grid_row_count = -(-len(chart_rows) // COLUMN_COUNT)
    with matplotlib.rc_context(CHART_STYLE):
        figure = Figure(figsize=(12.5, 1.9 * grid_row_count + 0.6), layout="constrained")
        for position, row in enumerate(chart_rows, 1):
            _draw_panel(figure.add_subplot(grid_row_count, COLUMN_COUNT, position), row)
        figure.supxlabel(
            fill(f"The search and write times omit embedding. {format_heading(environment_info)}", 130),
            fontsize=8,
            color="#555",
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, metadata={"Date": None})


def _draw_panel(axes: Axes, row: Row) -> None:
    colours = ["#1f6feb" if name.startswith(MEMORY_PROMOTION) else "#aab2bd" for name in row.values]
    bars = axes.barh(list(row.values), list(row.values.values()), color=colours)
    missed_names = {
        name
        for name, value in row.values.items()
        if name.startswith(MEMORY_PROMOTION) and row.is_outside_target(value)
    }
    labels = [
        row.format_value(value) + " missed" * (name in missed_names) for name, value in row.values.items()
    ]
    axes.bar_label(bars, labels, padding=3)
    target_label = f"; target {row.target.bound} {row.format_value(row.target.value)}" if row.target else ""
    axes.set_title(f"{row.label}\n{row.better} is better{target_label}", loc="left", fontsize=10)
    axes.invert_yaxis()
    axes.margins(x=0.25)
    axes.set_xticks([])
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
