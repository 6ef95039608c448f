"""`memprom reindex`: rebuilds the search index of a data directory or a deployment."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

import click

from memory_promotion.cli.commands.local import prepare_process
from memory_promotion.cli.deployment import FunctionInvoker, add_target_options, connect_to_function
from memory_promotion.cli.terminal import PROGRESS_INTERVAL_SECONDS
from memory_promotion.domain.errors import Unavailable


@click.command("reindex")
@click.option(
    "--allow-new-embedder",
    is_flag=True,
    help="Only allow the deployment's next update to change the embedder. Reindex after that update.",
)
@add_target_options
def rebuild_index(data_dir: Path, deployment: str | None, allow_new_embedder: bool) -> None:
    """Rebuild the search index.

    It embeds and indexes every memory, source and excerpt again, and creates missing excerpts from traces. If
    it is interrupted, run it again to resume.
    """
    if allow_new_embedder and not deployment:
        raise click.UsageError(
            "--allow-new-embedder needs --deployment. A data directory needs no such step."
        )
    with (
        connect_to_function(deployment, "IndexingFunction")
        if deployment
        else _open_local_invoker(data_dir) as invoke
    ):
        if allow_new_embedder:
            invoke({"allowNewEmbedder": True})
            click.echo("Now deploy. Searches and writes are then refused until `memprom reindex` has ended.")
            return
        try:
            errors = _run_reindex(invoke)
        except Unavailable as error:
            raise Unavailable(f"{error} Run `memprom reindex` again to resume.") from error
    if errors:
        raise click.ClickException(f"{' '.join(errors)} Restore the store, and reindex again.")
    click.echo("The reindex has ended.")


def _run_reindex(invoke: FunctionInvoker) -> list[str]:
    """Run the reindex to completion. Return a message for each kind of artifact that could not be read."""
    is_first_call = True
    errors: list[str] = []
    while True:
        response = invoke({"startReindex": is_first_call, "seconds": PROGRESS_INTERVAL_SECONDS})
        is_first_call = False
        if progress := response["reindex"]:
            errors = list(_describe_errors(progress))
            click.echo(_format_progress(progress))
        if response["moved"]:
            click.echo(f"{response['moved']:,} memories moved into the vector index")
        elif not progress or progress["done"]:
            return errors


def _format_progress(progress: dict[str, int]) -> str:
    # Memories written during the reindex can raise the count above the initial `total`.
    total = max(progress["memories"], progress["total"])
    line = f"{progress['memories']:,} of {total:,} memories, {progress['passages']:,} passages of sources"
    # A deployment that runs a release without excerpts omits the excerpt and trace counts.
    if "excerpts" in progress:
        line += f", {progress['excerpts']:,} stored excerpts"
        line += f", {progress['new_excerpts']:,} new excerpts from {progress['traces']:,} traces"
    return line


def _describe_errors(progress: dict[str, int]) -> Iterator[str]:
    if memory_count := progress["without_artifact"]:
        yield (
            f"The artifact store lacks the text of {memory_count:,} memories."
            " Where the database had a copy, that was indexed."
        )
    if trace_count := progress.get("unreadable_traces"):
        yield f"{trace_count:,} traces are missing or damaged in the artifact store, and were skipped."


def _open_local_invoker(data_dir: Path) -> AbstractContextManager[FunctionInvoker]:
    prepare_process()
    from memory_promotion.local.indexing import open_local_indexer

    return open_local_indexer(data_dir)
