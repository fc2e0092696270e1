"""What a request names, checked in the same way for the API and the pages."""

from typing import Annotated

from fastapi import Depends, Request
from pydantic import AfterValidator
from pydantic_core import PydanticCustomError

from consdb_pipelines import day_obs
from consdb_pipelines.consdb.instruments import Instrument, selected_instruments
from consdb_pipelines.errors import UsageError
from consdb_pipelines.overview.survey import Surveyor
from consdb_pipelines.web.database import ConsDb


class UnknownInstrumentError(Exception):
    def __init__(self, value: str, valid: list[str]) -> None:
        self.value, self.valid = value, valid


def instrument_named(name: str) -> Instrument:
    served = {instrument.name: instrument for instrument in selected_instruments()}
    if name.lower() not in served:
        raise UnknownInstrumentError(name, list(served))
    return served[name.lower()]


def _in_the_calendar(number: int) -> int:
    try:
        return day_obs.parse(str(number))
    except UsageError:
        raise PydanticCustomError("day_obs", "Input should be a day in the calendar, as YYYYMMDD") from None


async def _consdb(request: Request) -> ConsDb:
    consdb: ConsDb = request.app.state.consdb
    return consdb


async def _surveyor(request: Request) -> Surveyor:
    surveyor: Surveyor = request.app.state.surveyor
    return surveyor


Day = Annotated[int, AfterValidator(_in_the_calendar)]
SharedConsDb = Annotated[ConsDb, Depends(_consdb)]
SharedSurveyor = Annotated[Surveyor, Depends(_surveyor)]
