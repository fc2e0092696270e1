"""Liveness, readiness and metrics."""

import time

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Histogram, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from consdb_pipelines.logs import stderr_logger
from consdb_pipelines.overview.metrics import NAMESPACE, Gauges
from consdb_pipelines.overview.standing import Standing
from consdb_pipelines.overview.survey import Surveyor
from consdb_pipelines.web import api
from consdb_pipelines.web.parameters import SharedConsDb, SharedSurveyor

# Prometheus gives up on a scrape after 10 s.
SURVEY_SECONDS = 6

router = APIRouter(tags=["monitoring"])
_log = stderr_logger("consdb_pipelines.web")
_TRAFFIC = CollectorRegistry()
_REQUESTS = Counter(
    "http_requests", "Requests answered.", ["handler", "status"], namespace=NAMESPACE, registry=_TRAFFIC
)
_DURATIONS = Histogram(
    "http_request_seconds", "Time to answer.", ["handler"], namespace=NAMESPACE, registry=_TRAFFIC
)


@router.get("/healthz")
async def liveness() -> api.Message:
    """Whether the process answers. It asks no database, since a restart would not mend one."""
    return api.Message(message="alive")


@router.get("/readyz", responses={503: {"model": api.Message}})
async def readiness(consdb: SharedConsDb) -> api.Message:
    """Whether ConsDB answers, if it is configured."""
    if consdb.is_configured:
        await consdb.ping()
    return api.Message(message="ready")


@router.get("/metrics", response_class=Response)
def metrics(surveyor: SharedSurveyor) -> Response:
    """Prometheus metrics for every domain, measured now."""
    text = generate_latest(Gauges(survey(surveyor))) + generate_latest(_TRAFFIC)
    return Response(text, media_type=CONTENT_TYPE_LATEST)


def survey(surveyor: Surveyor) -> list[Standing]:
    standings = surveyor.survey(SURVEY_SECONDS)
    for standing in standings:
        if standing.error:
            _log.error("%s: %s", standing.title, standing.error)
    return standings


class CountRequests:
    """ASGI middleware. Requests are labelled by handler, since there is no end of paths."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, status = time.perf_counter(), 500

        async def note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, note_status)
        finally:
            handler = getattr(scope.get("endpoint"), "__name__", "other")
            _REQUESTS.labels(handler, status).inc()
            _DURATIONS.labels(handler).observe(time.perf_counter() - start)
