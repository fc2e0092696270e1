"""`consdb-pipelines serve`"""

from typing import Annotated

import typer

DEFAULT_PORT = 8080


def serve(
    host: Annotated[
        str, typer.Option(help="The server has no login: keep it on loopback or behind one.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = DEFAULT_PORT,
) -> None:
    """Serve the REST API, the report pages and the metrics. Only reads.

    The pages link to Dagster if CONSDB_DAGSTER_URL says where it is.
    """
    from consdb_pipelines.web.server import run_server

    run_server(host, port)
