"""`consdb-pipelines ppdb quarantine ...`"""

import json
from typing import Annotated

import typer

from consdb_pipelines.cli.exits import Exit
from consdb_pipelines.errors import UsageError
from consdb_pipelines.wording import counted, one_line

app = typer.Typer(help="List, retry or dismiss refused rows and waiting updates. The default is to list.")

Ids = Annotated[list[int] | None, typer.Argument(metavar="[ID]...", help="As `list` shows them.")]
InChunk = Annotated[int | None, typer.Option("--chunk", help="Only those of this chunk.")]


@app.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context) -> None:
    if not context.invoked_subcommand:
        list_held()


@app.command("list")
def list_held(
    ids: Ids = None,
    chunk: InChunk = None,
    with_dismissed: Annotated[bool, typer.Option("--all", help="Include the dismissed.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print each whole, in a JSON array.")] = False,
) -> None:
    """Show what is held back, and why."""
    from consdb_pipelines.prompt_products import quarantine
    from consdb_pipelines.prompt_products.config import open_ppdb

    shown = 0
    with open_ppdb() as ppdb:
        for item in quarantine.held(ppdb, quarantine.Selection(ids or (), chunk, with_dismissed)):
            if as_json:
                print(",\n" if shown else "[\n", json.dumps(vars(item)), sep="", end="")
            else:
                dismissal = f" (dismissed: {item.dismissed_because})" if item.dismissed_because else ""
                print(one_line(f"{item.id}: chunk {item.chunk} {item.subject}: {item.cause}{dismissal}"))
            shown += 1
    if as_json:
        print("\n]" if shown else "[]")
    elif not shown:
        print("Nothing is held.")


@app.command()
def retry(ids: Ids = None, chunk: InChunk = None) -> None:
    """Offer rows to the PPDB again: all that are held, or those named, even if they were dismissed.

    Exits 3 if any is refused again or still waits.
    """
    from consdb_pipelines.prompt_products import quarantine
    from consdb_pipelines.prompt_products.config import open_both

    selection = quarantine.Selection(ids or (), chunk, with_dismissed=bool(ids))
    with open_both() as (apdb, ppdb):
        before = sum(quarantine.count(ppdb, selection))
        quarantine.retry(apdb, ppdb, selection)
        after = sum(quarantine.count(ppdb, selection))
    print(f"{before - after} went through, {after} still held.")
    raise typer.Exit(Exit.BAD_DATA if after else Exit.DONE)


@app.command()
def dismiss(
    reason: Annotated[str, typer.Option(help="Kept with each.")], ids: Ids = None, chunk: InChunk = None
) -> None:
    """Give up on rows or updates. They are kept whole, and no longer fail a check or block pruning."""
    from consdb_pipelines.prompt_products import quarantine
    from consdb_pipelines.prompt_products.config import open_ppdb

    if not ids and chunk is None:
        raise UsageError("name what to dismiss: some ids, or --chunk")
    if not reason.strip():
        raise UsageError("--reason must not be blank")
    with open_ppdb() as ppdb:
        dismissed = quarantine.dismiss(ppdb, quarantine.Selection(ids or (), chunk), reason)
    print(f"Dismissed {counted(dismissed, 'item')}.")
