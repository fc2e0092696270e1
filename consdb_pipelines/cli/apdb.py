"""`consdb-pipelines apdb ...`"""

from typing import Annotated

import typer

from consdb_pipelines import settings
from consdb_pipelines.cli.exits import Exit
from consdb_pipelines.cli.progress import progress_bar
from consdb_pipelines.wording import counted, one_line

app = typer.Typer(
    help="Delete from Rubin's APDB, at APDB_CONFIG, what the PPDB provably holds.", no_args_is_help=True
)

Yes = Annotated[bool, typer.Option("--yes", help="Delete. Without this, only show the plan.")]


@app.command()
def prune_chunks(yes: Yes = False) -> None:
    """Delete replica chunks that were copied over APDB_PRUNE_AFTER_DAYS ago and verify now.

    Exits 3 if one is kept because it differs or has something held.
    """
    from consdb_pipelines.prompt_products.config import open_both
    from consdb_pipelines.prompt_products.pruning import prune

    days, action = settings.prune_after_days(), "deleted" if yes else "would be deleted"
    deleted, needs_attention = 0, False
    with open_both() as (apdb, ppdb), progress_bar("proving"):
        for decision in prune(apdb, ppdb, days, delete=yes):
            fate = f"kept: {'; '.join(decision.kept_because)}" if decision.kept_because else action
            print(one_line(f"chunk {decision.chunk}: {fate}"), flush=True)
            deleted += not decision.kept_because
            needs_attention |= decision.needs_attention
    hint = " Run again with --yes to delete." if deleted and not yes else ""
    print(f"Of those copied over {days:g} days ago, {counted(deleted, 'chunk')} {action}.{hint}")
    raise typer.Exit(Exit.BAD_DATA if needs_attention else Exit.DONE)


@app.command()
def expire(yes: Yes = False) -> None:
    """Remove DiaSources and DiaForcedSources older than APDB_RETENTION_DAYS, if the PPDB has their keys.

    On Cassandra this also creates the tables for the next 90 days. Exits 3 if the PPDB lacks an old row.
    """
    from consdb_pipelines.prompt_products import expiry
    from consdb_pipelines.prompt_products.config import open_both

    days, removed, lacking = settings.retention_days(), 0, 0
    with open_both() as (apdb, ppdb), progress_bar("looking up old rows"):
        for result in expiry.expire(apdb, ppdb, days, delete=yes):
            print(f"{result.name}: {result.describe(done=yes)}", flush=True)
            removed, lacking = removed + result.removed, lacking + result.lacking
    action = "removed." if yes else "would be removed. Run again with --yes to act."
    print(f"Of those over {days:g} days old, {counted(removed, 'row')} {action}")
    raise typer.Exit(Exit.BAD_DATA if lacking else Exit.DONE)
