"""Compares Memory Promotion with its peers: python -m benchmarks.peers --data DIR"""

import os
import signal
import sys
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic

import click

from benchmarks.conversations.dataset import Dataset, MissingDataError
from benchmarks.conversations.locomo import load_locomo
from benchmarks.conversations.prefeval import load_prefeval
from benchmarks.peers import conversation_report, locomo, report
from benchmarks.peers.conversation_results import SavedResults, SystemResult, load_results
from benchmarks.peers.sizes import FULL_SIZES, QUICK_SIZES, WorkloadSizes
from memory_promotion.domain.errors import MemoryPromotionError

CONVERSATIONS_SECTION = "conversations"
# Each section after the first is a module of `sections`.
SECTION_NAMES = (CONVERSATIONS_SECTION, "speed", "calls", "exact", "growth", "http", "routes", "reindex")
SYSTEM_NAMES_BY_KEY = {
    "memory-promotion": report.MEMORY_PROMOTION,
    "memory-promotion-reranked": report.MEMORY_PROMOTION_RERANKED,
    "bm25": report.BM25,
    "mem0": report.MEM0,
    "langgraph": report.LANGGRAPH,
    "hindsight": report.HINDSIGHT,
    "hindsight-cross-encoder": report.HINDSIGHT_CROSS_ENCODER,
}
# A reranker takes about a second or more for each query.
RERANKED_SYSTEMS = (report.MEMORY_PROMOTION_RERANKED, report.HINDSIGHT_CROSS_ENCODER)
DEFAULT_SYSTEM_KEYS = [key for key, name in SYSTEM_NAMES_BY_KEY.items() if name not in RERANKED_SYSTEMS]
CHART_PATH = Path(__file__).parents[2] / "docs" / "images" / "benchmark.svg"
_OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)


@dataclass
class Report:
    """The results so far. They are saved after each system and section, so a later failure loses none."""

    json_path: Path | None
    environment_info: dict[str, str] = field(default_factory=dict)
    rows: list[report.Row] = field(default_factory=list)
    results: dict[str, SystemResult] = field(default_factory=dict)

    def add_section(self, title: str, rows: list[report.Row]) -> None:
        click.echo(report.format_table(title, rows))
        self.rows += rows
        self.save_json()

    def add_conversation_section(self, title: str) -> None:
        self.results = {
            name: self.results[name] for name in SYSTEM_NAMES_BY_KEY.values() if name in self.results
        }
        self.add_section(title, conversation_report.build_rows(self.results))
        click.echo(conversation_report.format_details(self.results))

    def save_json(self) -> None:
        if self.json_path:
            saved_results = SavedResults(conversations=self.results).model_dump(mode="json")
            report.write_json(self.rows, self.environment_info, saved_results, self.json_path)


def parse_min_scores(
    _context: click.Context, _option: click.Parameter, values: tuple[str, ...]
) -> list[float]:
    score_type = click.FloatRange(0, 1)
    return sorted({score_type(part) for value in values for part in value.split(",")})


@click.command()
@click.option(
    "--data",
    "data_directory",
    type=Path,
    required=True,
    help="The directory with locomo/locomo10.json and prefeval/*.json.",
)
@click.option(
    "--only",
    "selected_sections",
    type=click.Choice(SECTION_NAMES),
    multiple=True,
    help="One section. May be repeated.",
)
@click.option(
    "--system",
    "system_keys",
    type=click.Choice(list(SYSTEM_NAMES_BY_KEY)),
    multiple=True,
    help="One system of the conversations section. May be repeated. Implies --only conversations. "
    "A system with a reranker is measured only if it is named.",
)
@click.option(
    "--min-score",
    "min_scores",
    metavar="LIST",
    multiple=True,
    callback=parse_min_scores,
    help="Comma-separated values of minScore at which to query Memory Promotion again.",
)
@click.option(
    "--load",
    "load_paths",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    multiple=True,
    help="A --json file whose conversations results to report. May be repeated; a later result replaces an "
    "earlier one. Only what --system or --only selects is measured.",
)
@click.option("--quick", "is_quick", is_flag=True, help="Small sizes, for development.")
@click.option("--json", "json_path", type=_OUTPUT_FILE, help="Where to write the results.")
@click.option(
    "--chart",
    "chart_path",
    type=_OUTPUT_FILE,
    help="Where to write the chart. Only a full run redraws the chart in docs/.",
)
def main(
    data_directory: Path,
    selected_sections: tuple[str, ...],
    system_keys: tuple[str, ...],
    min_scores: list[float],
    load_paths: tuple[Path, ...],
    is_quick: bool,
    json_path: Path | None,
    chart_path: Path | None,
) -> None:
    """Compare Memory Promotion with its peers. The exit status is 1 if a target is missed."""
    sizes = QUICK_SIZES if is_quick else FULL_SIZES
    if not (selected_sections or system_keys or load_paths):
        selected_sections = SECTION_NAMES
        chart_path = chart_path or (None if is_quick else CHART_PATH)
    system_names = [
        SYSTEM_NAMES_BY_KEY[key]
        for key in system_keys or (DEFAULT_SYSTEM_KEYS if CONVERSATIONS_SECTION in selected_sections else ())
    ]
    section_names = [name for name in SECTION_NAMES[1:] if name in selected_sections]
    if min_scores and report.MEMORY_PROMOTION not in system_names:
        raise click.UsageError("--min-score requires --system memory-promotion.")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    output = Report(json_path)
    try:
        datasets = load_datasets(data_directory, sizes) if system_names or load_paths else []
        output.results = load_results(load_paths, datasets)
        if output.results and not system_names:
            output.add_conversation_section(CONVERSATIONS_SECTION)
        if system_names or section_names:
            run_benchmarks(output, data_directory, datasets, sizes, system_names, section_names, min_scores)
    except MissingDataError as error:
        raise click.BadParameter(str(error), param_hint="--data") from error
    except MemoryPromotionError as error:
        raise click.ClickException(str(error)) from error
    if chart_path:
        from benchmarks.peers.chart import draw_chart

        draw_chart(output.rows, output.environment_info, chart_path)
    click.echo(report.format_summary(output.rows, is_quick))
    sys.exit(any(row.is_target_met is False for row in output.rows))


def load_datasets(data_directory: Path, sizes: WorkloadSizes) -> list[Dataset]:
    return [
        load(data_directory).limit_users(sizes.conversation_count) for load in (load_locomo, load_prefeval)
    ]


def run_benchmarks(
    output: Report,
    data_directory: Path,
    datasets: list[Dataset],
    sizes: WorkloadSizes,
    system_names: list[str],
    section_names: list[str],
    min_scores: list[float],
) -> None:
    conversations = locomo.load_conversations(data_directory)[: sizes.conversation_count]
    with TemporaryDirectory(prefix="memprom-bench-") as directory:
        # Started as root, PostgreSQL runs as another user, who needs search permission on the directory.
        Path(directory).chmod(0o711)
        _isolate_environment(Path(directory))
        # Imported after `_isolate_environment`, because the peers read environment variables on import.
        from benchmarks.peers.conversation_runner import ConversationRunner
        from benchmarks.peers.environment import open_benchmark_environment

        with open_benchmark_environment(Path(directory), conversations, sizes) as environment:
            output.environment_info = environment.get_environment_info() | {
                "sizes": "quick" if sizes is QUICK_SIZES else "full"
            }
            click.echo(report.format_heading(output.environment_info))
            if system_names:
                start_time = monotonic()
                runner = ConversationRunner(environment, datasets, min_scores)
                for name, result in runner.measure_systems(system_names):
                    output.results[name] = result
                    output.save_json()
                    click.echo(f"Measured {name} after {monotonic() - start_time:.0f} s.", err=True)
                output.add_conversation_section(f"{CONVERSATIONS_SECTION} ({monotonic() - start_time:.0f} s)")
            for name in section_names:
                start_time = monotonic()
                rows = list(import_module(f"benchmarks.peers.sections.{name}").measure_section(environment))
                output.add_section(f"{name} ({monotonic() - start_time:.0f} s)", rows)


def _isolate_environment(directory: Path) -> None:
    """Set environment variables so that nothing reaches an AWS account, a user's database or telemetry."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "MEMPROM_", "LANGCHAIN_"))]:
        del os.environ[name]
    os.environ.update(
        AWS_ACCESS_KEY_ID="local",
        AWS_SECRET_ACCESS_KEY="local",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_ENDPOINT_URL="http://127.0.0.1:9",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        HF_HUB_DISABLE_TELEMETRY="1",
        LANGSMITH_TRACING="false",
        LANGSMITH_TRACING_V2="false",
        MEM0_TELEMETRY="False",
        ORT_DISABLE_TELEMETRY="1",
        MEM0_DIR=str(directory / "mem0"),
    )


if __name__ == "__main__":
    main()
