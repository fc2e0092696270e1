"""`consdb-pipelines ppdb ...`. Each command imports its work, which takes over a second."""

from typing import Annotated

import typer

from consdb_pipelines import day_obs, postgres, settings
from consdb_pipelines.cli import ppdb_quarantine
from consdb_pipelines.cli.exits import Exit
from consdb_pipelines.cli.progress import progress_bar

app = typer.Typer(
    help="Rubin's PPDB, as PPDB_CONFIG describes it, and its replication from the APDB of APDB_CONFIG.",
    no_args_is_help=True,
)
app.add_typer(ppdb_quarantine.app, name="quarantine")


@app.command()
def init() -> None:
    """Create the PPDB's tables and our bookkeeping tables. What exists is left as it is."""
    from consdb_pipelines.prompt_products.config import read_ppdb_config
    from consdb_pipelines.prompt_products.ppdb.schema import create_ppdb

    config = read_ppdb_config()
    with postgres.connect(config.database) as connection, progress_bar("tables and indexes"):
        created = create_ppdb(connection, config.schema, config.felis_path)
    print(f"{config.schema}: {'created' if created else 'already there'}")


@app.command()
def replicate() -> None:
    """Copy every chunk that is ready, and whatever was written late into a copied one.

    Exits 3 while any row is in quarantine.
    """
    from consdb_pipelines.cli.ppdb_output import print_held, print_replicated
    from consdb_pipelines.prompt_products import replication
    from consdb_pipelines.prompt_products.config import open_both

    waits = settings.replication_waits()
    with open_both() as (apdb, ppdb):
        with progress_bar("chunks") as progress:
            result = replication.replicate(apdb, ppdb, waits, progress)
        print_replicated(result)
        raise typer.Exit(Exit.BAD_DATA if print_held(ppdb).rows else Exit.DONE)


@app.command()
def verify(
    day: Annotated[
        str | None, typer.Argument(metavar="[DAY]", help="Only this night, its pruned chunks included.")
    ] = None,
    repair: Annotated[
        bool, typer.Option("--repair", help="Add missing rows and restore changed cells.")
    ] = False,
) -> None:
    """Compare every chunk that is still in the APDB with the PPDB, cell by cell.

    Exits 3 if they differ, or if a chunk was deleted before it was verified.
    """
    from consdb_pipelines.cli.ppdb_output import print_verdicts
    from consdb_pipelines.prompt_products import verification
    from consdb_pipelines.prompt_products.config import open_both

    night, waits = None if day is None else day_obs.parse(day), settings.replication_waits()
    with open_both() as (apdb, ppdb), progress_bar("comparing"):
        agree = print_verdicts(verification.verify(apdb, ppdb, waits, day_obs=night, repair=repair))
    raise typer.Exit(Exit.DONE if agree else Exit.BAD_DATA)
