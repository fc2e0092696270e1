"""Pages from templates. Every value is escaped, unless a template marks it as our own drawing."""

from http import HTTPStatus

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse

from consdb_pipelines.consdb import checking
from consdb_pipelines.consdb.instruments import selected_instruments
from consdb_pipelines.consdb.ranges import format_ranges, runs
from consdb_pipelines.day_obs import to_date
from consdb_pipelines.overview import focal_plane, links
from consdb_pipelines.settings import dagster_url
from consdb_pipelines.wording import counted

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    alike=checking.alike,
    unacknowledged=checking.unacknowledged,
    counted=counted,
    ranges=format_ranges,
    runs=runs,
    date=to_date,
    drawn=focal_plane.draw,
)
_TEMPLATES.globals.update(links=links, dagster_url=dagster_url, instruments=selected_instruments)


def render(request: Request, template: str, status: int = 200, **values: object) -> HTMLResponse:
    # Relative links keep working behind a proxy that adds a prefix.
    root = "../" * (request.scope["raw_path"].count(b"/") - 1) or "./"
    return HTMLResponse(_TEMPLATES.get_template(f"{template}.html").render(root=root, **values), status)


def error_page(request: Request, status: int, message: object) -> HTMLResponse:
    return render(request, "error", status, heading=HTTPStatus(status).phrase, message=message)
