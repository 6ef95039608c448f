"""Count the turns of public conversations that the credential scanner changes. None has a credential.

Exit non-zero if it changes any.
"""

import json
import time
from collections.abc import Iterator
from pathlib import Path

import click

from benchmarks.conversations.dataset import Dataset
from benchmarks.conversations.locomo import load_locomo
from benchmarks.conversations.prefeval import load_prefeval
from memory_promotion.adapters.credential_rules.labels import find_labels
from memory_promotion.adapters.credential_scanner import CredentialScanner
from memory_promotion.domain.runs.message_parser import read_messages
from memory_promotion.domain.trace import Turn


def read_sessions(dataset: Dataset) -> Iterator[list[Turn]]:
    for session in dataset.sessions:
        yield [
            Turn(message=index, role=turn.role, text=turn.text) for index, turn in enumerate(session.turns)
        ]


def read_tau_bench(data_directory: Path) -> Iterator[list[Turn]]:
    for run in json.loads((data_directory / "tau-bench/gpt-4o-airline.json").read_bytes()):
        yield [turn for turn in read_messages(run["traj"]) if turn.role != "system"]


@click.command(help=__doc__)
@click.argument("data_directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(data_directory: Path) -> None:
    scanner = CredentialScanner()
    datasets = {
        "LoCoMo": list(read_sessions(load_locomo(data_directory))),
        "PrefEval": list(read_sessions(load_prefeval(data_directory))),
        "tau-bench": list(read_tau_bench(data_directory)),
    }
    total_changed_count = 0
    click.echo("| Data | Turns | With a label | Changed | CPU time |\n|---|---|---|---|---|")
    for name, conversations in datasets.items():
        start_time = time.process_time()
        redacted_turns = [turn for turns in conversations for turn in scanner.redact_turns(turns)]
        seconds = time.process_time() - start_time
        original_turns = [turn for turns in conversations for turn in turns]
        labelled_count = sum(any(find_labels(turn.text)) for turn in original_turns)
        changed_count = sum(old != new for old, new in zip(original_turns, redacted_turns, strict=True))
        total_changed_count += changed_count
        click.echo(
            f"| {name} | {len(original_turns):,} | {labelled_count} | {changed_count} | {seconds:.1f} s |"
        )
    if total_changed_count:
        raise click.ClickException(f"The scanner changed {total_changed_count} turns.")


if __name__ == "__main__":
    main()
