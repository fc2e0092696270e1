"""`demo` and `up`: their options. The work is imported only when one of them runs."""

from pathlib import Path
from typing import Annotated

import typer

from consdb_pipelines.cli import serve

DEFAULT_PORT = 3000


def demo(
    directory: Annotated[Path, typer.Option("--dir", help="Where the databases and files are kept.")] = Path(
        ".demo"
    ),
    no_serve: Annotated[bool, typer.Option("--no-serve", help="Stop after printing the findings.")] = False,
    cassandra: Annotated[
        bool, typer.Option("--cassandra", help="Keep the APDB in a local Cassandra, not in PostgreSQL.")
    ] = False,
    port: Annotated[
        int, typer.Option(min=1, max=65535, help="The UI's port. If it is taken, any free one.")
    ] = DEFAULT_PORT,
) -> None:
    """Run every pipeline on simulated nights in local databases, then serve Dagster's UI."""
    from consdb_pipelines.cli.demo import run_demo

    run_demo(directory.absolute(), None if no_serve else port, on_cassandra=cassandra)


def up(
    directory: Annotated[Path, typer.Option("--dir", help="Where Dagster's own files are kept.")] = Path(
        "~/.local/state/consdb-pipelines"
    ),
    host: Annotated[
        str, typer.Option(help="The UI has no login: keep it on loopback or behind one.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, help="Of Dagster's UI.")] = DEFAULT_PORT,
    api_port: Annotated[
        int, typer.Option(min=1, max=65535, help="Of the REST API and the pages.")
    ] = serve.DEFAULT_PORT,
) -> None:
    """Run Dagster's UI and daemon, the API and the KPF watcher on the configured databases.

    Dagster keeps its history at DAGSTER_POSTGRES_URL or, if that is unset, in a local PostgreSQL under --dir.
    """
    from consdb_pipelines.cli.up import run_up

    run_up(directory.expanduser().absolute(), host, port, api_port)
