"""The application, how it answers errors, and the process that serves it."""

import signal
import socket
import threading
from contextlib import suppress
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exception_handlers import http_exception_handler, request_validation_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from consdb_pipelines import postgres, settings
from consdb_pipelines.consdb.instruments import selected_instruments
from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.overview.survey import Surveyor
from consdb_pipelines.processes import http_url
from consdb_pipelines.web import api, monitoring, pages
from consdb_pipelines.web.database import ConsDb, UnavailableError
from consdb_pipelines.web.parameters import UnknownInstrumentError
from consdb_pipelines.web.rendering import error_page

RETRY_SECONDS = 5
SHUTDOWN_SECONDS = 5
# The pages run no script and load nothing from elsewhere, and the browser is told to hold them to it.
_HEADERS = [
    ("Content-Security-Policy", "default-src 'none'; style-src 'self'; img-src 'self'; base-uri 'none'"),
    ("X-Content-Type-Options", "nosniff"),
    ("Cache-Control", "no-cache"),
]


def create_app() -> FastAPI:
    """A mistake in the settings fails now. A database that is down does not."""
    selected_instruments()
    settings.dagster_url()
    # FastAPI's own pages for OpenAPI would load scripts from elsewhere.
    app = FastAPI(
        title="consdb-pipelines", version=version("consdb-pipelines"), docs_url=None, redoc_url=None
    )
    app.state.consdb = ConsDb(settings.consdb_database() if settings.consdb_is_configured() else None)
    app.state.surveyor = Surveyor()
    for router in (api.router, monitoring.router, pages.router):
        app.include_router(router)
    app.mount("/static", StaticFiles(packages=[(__package__, "static")]))
    app.add_middleware(monitoring.CountRequests)
    app.exception_handler(UnavailableError)(_unavailable)
    app.exception_handler(UnknownInstrumentError)(_unknown_instrument)
    app.exception_handler(RequestValidationError)(_invalid)
    app.exception_handler(HTTPException)(_refused)
    return app


def run_server(host: str, port: int) -> None:
    app, is_ipv6 = create_app(), ":" in host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET)
    except OSError as error:
        raise CannotRunError(
            f"cannot listen on {host} port {port}: {postgres.explain(error)}. Choose another --host or --port"
        ) from None
    config = uvicorn.Config(
        app, log_level="warning", lifespan="off", headers=_HEADERS, timeout_graceful_shutdown=SHUTDOWN_SECONDS
    )
    # This loads the probes' libraries before the first scrape, and logs a server that is down.
    threading.Thread(target=monitoring.survey, args=[app.state.surveyor], daemon=True).start()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with listener, suppress(KeyboardInterrupt):
        print(f"The pages and the API are at {http_url(host, port)}", flush=True)
        uvicorn.Server(config).run([listener])


def _is_page(request: Request) -> bool:
    return str(request.scope["path"]).startswith(pages.NIGHTS)


async def _unavailable(request: Request, error: UnavailableError) -> Response:
    response = (
        error_page(request, 503, error) if _is_page(request) else JSONResponse({"message": str(error)}, 503)
    )
    response.headers["Retry-After"] = str(RETRY_SECONDS)
    return response


async def _unknown_instrument(request: Request, error: UnknownInstrumentError) -> Response:
    if _is_page(request):
        return error_page(request, 404, f"There is no instrument {error.value}")
    return JSONResponse({"message": "Invalid instrument", "value": error.value, "valid": error.valid}, 404)


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    if _is_page(request):
        first = error.errors()[0]
        return error_page(request, 422, f"{first['loc'][-1]}: {first['msg']}")
    return await request_validation_exception_handler(request, error)


async def _refused(request: Request, error: HTTPException) -> Response:
    if _is_page(request):
        return error_page(request, error.status_code, error.detail)
    return await http_exception_handler(request, error)
