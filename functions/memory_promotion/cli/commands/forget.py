"""`memprom forget`."""

from typing import Any

import click

from memory_promotion.cli.connection import WRITER_ROLE, Connection, add_connection_options
from memory_promotion.cli.excerpt_output import list_withdrawn_rows
from memory_promotion.cli.options import add_id_options, json_option, omit_unset_options
from memory_promotion.cli.terminal import print_json, print_notice, print_table


@click.command("forget")
@click.argument("query")
@add_id_options("The caller's {} id.")
@json_option
@add_connection_options
def forget_memories(connection: Connection, query: str, as_json: bool, **ids: Any) -> None:
    """Stop serving the memories and excerpts that match QUERY.

    QUERY is a statement or a topic. It applies to the memories of --user, or else of --run. To delete data,
    use `memprom erase`.
    """
    if not (ids["user_id"] or ids["run_id"] or connection.has_credentials):
        raise click.ClickException("Pass --user or --run to select whose memories to forget.")
    with connection.open_client(WRITER_ROLE) as client:
        withdrawn = client.forget_memories(query, **omit_unset_options(ids))
    if as_json:
        print_json(withdrawn)
    elif rows := list_withdrawn_rows(withdrawn):
        print_table(("WITHDRAWN", "ID"), rows)
    else:
        print_notice("Nothing matched, so nothing was withdrawn. `memprom search` shows the stored text.")
