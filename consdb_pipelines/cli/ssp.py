"""`consdb-pipelines ssp ...`"""

from pathlib import Path
from typing import Annotated

import typer

from consdb_pipelines import day_obs, settings
from consdb_pipelines.cli.exits import Exit
from consdb_pipelines.cli.progress import progress_bar

app = typer.Typer(
    help="Solar System Processing's input and results, for the databases of APDB_CONFIG and PPDB_CONFIG.",
    no_args_is_help=True,
)


@app.command()
def export(
    day: Annotated[str, typer.Argument(metavar="DAY", help="The last night: 20260519 or 2026-05-19.")],
    out: Annotated[Path, typer.Option(dir_okay=False, help="The Parquet file to write.")],
    days: Annotated[
        int, typer.Option(min=1, max=settings.SSP_MAX_DAYS, help="How many nights.")
    ] = settings.SSP_DEFAULT_DAYS,
) -> None:
    """Write the unassociated DiaSources of the last nights.

    If the PPDB lacks some, the file's name gains ".incomplete" and the command exits 3.
    """
    from consdb_pipelines.cli.ssp_output import print_export
    from consdb_pipelines.prompt_products.config import open_both
    from consdb_pipelines.prompt_products.solar_system.export import Window, export

    window = Window.ending_with(day_obs.parse(day), days)
    with open_both() as (apdb, ppdb), progress_bar("exporting"):
        result = export(apdb, ppdb, window, out)
    print_export(window, result)
    raise typer.Exit(Exit.BAD_DATA if result.incomplete_because else Exit.DONE)


@app.command()
def apply(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="The folder that holds manifest.json.")],
    allow_shrink: Annotated[
        bool,
        typer.Option("--allow-shrink", help="Accept a catalogue that has lost over a tenth of its rows."),
    ] = False,
    repair: Annotated[
        bool,
        typer.Option("--repair", help="If it is already applied, make its changes to DIA records again."),
    ] = False,
) -> None:
    """Apply one day's results: catalogues to the PPDB, and changes to DIA records to the APDB.

    Exits 3 if the drop is refused, which changes nothing, or if the two databases disagree on it.
    """
    from consdb_pipelines.cli.ssp_output import print_agreement, print_refusal, print_update
    from consdb_pipelines.prompt_products.config import open_both
    from consdb_pipelines.prompt_products.solar_system import applying
    from consdb_pipelines.prompt_products.solar_system.drop import RefusedDropError, read_drop

    try:
        with open_both() as (apdb, ppdb), progress_bar("applying"):
            applying.finish_interrupted(apdb, ppdb)
            drop = read_drop(directory)
            update, is_new = applying.apply(apdb, ppdb, drop, allow_shrink=allow_shrink, repair=repair)
            print_update(update, is_new=is_new)
            agreement = applying.agreement(apdb, ppdb, update)
    except RefusedDropError as refusal:
        print_refusal(refusal)
        raise typer.Exit(Exit.BAD_DATA) from None
    print_agreement(agreement)
    raise typer.Exit(Exit.BAD_DATA if agreement and agreement.differing else Exit.DONE)
