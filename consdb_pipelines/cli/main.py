"""The entry point."""

import io
import sys
from typing import cast

import typer

from consdb_pipelines.cli import apdb, consdb, ppdb, serve, serving, ssp, status, tsdb
from consdb_pipelines.cli.exits import CANNOT_RUN, Exit, print_error
from consdb_pipelines.errors import UsageError

app = typer.Typer(
    help="Keep observatory databases complete and correct.\n\n"
    "Exit status: 0 done, 1 could not run, 2 wrong usage, 3 found bad data.",
    no_args_is_help=True,
    add_completion=False,
    # Those tracebacks can show local variables, and so passwords.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(serving.demo)
app.command()(serving.up)
app.command()(status.status)
app.command()(serve.serve)
app.add_typer(consdb.app, name="consdb")
app.add_typer(ppdb.app, name="ppdb")
app.add_typer(apdb.app, name="apdb")
app.add_typer(ssp.app, name="ssp")
app.add_typer(tsdb.app, name="tsdb")


def main() -> None:
    # Results quote people's text, which the locale may have no way to write.
    cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    try:
        app()
    except UsageError as error:
        print_error(error)
        sys.exit(Exit.WRONG_USAGE)
    except CANNOT_RUN as error:
        print_error(error)
        sys.exit(Exit.COULD_NOT_RUN)
