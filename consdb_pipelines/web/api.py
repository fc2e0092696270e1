"""The consistency report as JSON, in the shape that clients of Rubin's own endpoint expect."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Query
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from consdb_pipelines.day_obs import span, to_date
from consdb_pipelines.web.parameters import Day, SharedConsDb, instrument_named

MAX_NIGHTS = 31
EXPOSURES, EMPTY_NIGHTS, ACKNOWLEDGEMENTS_ERROR = (
    "X-Exposure-Count",
    "X-Nights-Without-Exposures",
    "X-Acknowledgements-Error",
)

router = APIRouter(tags=["consistency"])


class Violation(BaseModel):
    """One rule broken by one exposure."""

    rule: str
    day_obs: int
    seq_num: int
    detail: str = Field(description="For people. Its wording may change.")
    detectors: list[int] = Field(description="Those at fault. Empty for a rule about the whole exposure.")
    acknowledged: str | None = Field(None, description="Only on a known gap: its reason.")


class Message(BaseModel):
    message: str


class InvalidInstrument(Message):
    value: str
    valid: list[str]


_HEADERS = {
    EXPOSURES: ("integer", "How many exposures were checked."),
    EMPTY_NIGHTS: (
        "string",
        "Only if there are any: the nights that have no exposures, with commas between.",
    ),
    ACKNOWLEDGEMENTS_ERROR: ("string", "Only if the file of known gaps is faulty: why nothing is marked."),
}
_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {
        "model": list[Violation],
        "headers": {
            name: {"schema": {"type": kind}, "description": text} for name, (kind, text) in _HEADERS.items()
        },
    },
    404: {"model": InvalidInstrument, "description": "No such instrument"},
    503: {"model": Message, "description": "The database is down, slow or not configured"},
}


@router.get("/consdb/table_consistency/{instrument}/{day_obs}", responses=_RESPONSES)
async def table_consistency(
    consdb: SharedConsDb,
    instrument: Annotated[str, Path(description="lsstcam or latiss, in either case.")],
    day_obs: Annotated[Day, Path(description="YYYYMMDD.")],
    through: Annotated[
        Day | None, Query(description=f"The last night of a range of at most {MAX_NIGHTS}.")
    ] = None,
) -> JSONResponse:
    """Apply the rules to the live tables. Violations are ordered by night, rule name and seq_num."""
    chosen, nights = instrument_named(instrument), _nights(day_obs, through or day_obs)
    reports = [await consdb.check(chosen, night) for night in nights]
    headers = {EXPOSURES: str(sum(report.exposures for report in reports))}
    if empty := [str(report.day_obs) for report in reports if not report.exposures]:
        headers[EMPTY_NIGHTS] = ",".join(empty)
    if error := reports[-1].known_gaps.error:
        headers[ACKNOWLEDGEMENTS_ERROR] = error.encode("ascii", "backslashreplace").decode()
    violations = [violation.as_json() for report in reports for violation in report.violations]
    return JSONResponse(violations, headers=headers)


def _nights(first: int, last: int) -> list[int]:
    if not 0 <= (to_date(last) - to_date(first)).days < MAX_NIGHTS:
        message = f"Input should end a range of 1 to {MAX_NIGHTS} nights that begins with {first}"
        raise RequestValidationError(
            [{"type": "day_range", "loc": ["query", "through"], "msg": message, "input": str(last)}]
        )
    return span(first, last)
