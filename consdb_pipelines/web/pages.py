"""The pages: every domain's standing, and ConsDB's calendar, nights and exposures."""

import calendar
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.responses import HTMLResponse, RedirectResponse

from consdb_pipelines import day_obs
from consdb_pipelines.consdb import browsing, problems
from consdb_pipelines.consdb.checking import by_rule, unacknowledged
from consdb_pipelines.consdb.instruments import LSSTCAM, selected_instruments
from consdb_pipelines.consdb.rules import MISSING, rules_for
from consdb_pipelines.overview import focal_plane
from consdb_pipelines.web import monitoring, strip
from consdb_pipelines.web.parameters import Day, SharedConsDb, SharedSurveyor, instrument_named
from consdb_pipelines.web.rendering import render

NIGHTS = "/nights"

router = APIRouter(include_in_schema=False)


@router.get("/")
def front_page(request: Request, surveyor: SharedSurveyor) -> HTMLResponse:
    return render(request, "status", standings=monitoring.survey(surveyor))


@router.get("/consdb/table_consistency")
async def rubins_page() -> RedirectResponse:
    """Where Rubin's own server has its page."""
    return RedirectResponse(f"..{NIGHTS}/{selected_instruments()[0].name}")


@router.get(NIGHTS + "/{name}")
async def calendar_page(
    request: Request,
    consdb: SharedConsDb,
    name: str,
    month: Annotated[str | None, Query(pattern=r"^[12][0-9]{3}-(0[1-9]|1[0-2])$")] = None,
) -> HTMLResponse:
    """By default, the month of the latest exposure."""
    instrument, tonight = instrument_named(name), day_obs.containing(datetime.now(UTC))
    if month:
        year, number = map(int, month.split("-"))
    else:
        latest = await consdb.read(lambda connection: browsing.latest_night(connection, instrument, tonight))
        year, number = divmod((latest or tonight) // 100, 100)
    weeks = [
        [day and (year * 100 + number) * 100 + day for day in week]
        for week in calendar.monthcalendar(year, number)
    ]
    days = [day for week in weeks for day in week if day]
    nights = await consdb.read(
        lambda connection: browsing.nights_with_exposures(connection, instrument, days)
    )
    return render(
        request,
        "calendar",
        instrument=instrument,
        weeks=weeks,
        first=days[0],
        earlier=day_obs.shift(days[0], -1),
        later=day_obs.shift(days[-1], 1),
        tonight=tonight,
        rejected=await consdb.read(lambda connection: problems.files_by_night(connection, [instrument])),
        reports={night: await consdb.check(instrument, night) for night in nights},
    )


@router.get(NIGHTS + "/{name}/{day}")
async def night_page(
    request: Request, consdb: SharedConsDb, name: str, day: Day, rule: str | None = None
) -> HTMLResponse:
    """The focal plane is of the chosen rule if that names detectors, and else of all that is missing."""
    instrument = instrument_named(name)
    rules = rules_for(instrument)
    if rule and rule not in [each.name for each in rules]:
        raise HTTPException(404, f"{instrument.name} has no rule {rule}")
    report = await consdb.check(instrument, day)
    broken = by_rule(report.violations)
    chosen = [each for each in rules if each.name == rule and each.detector_fault]
    drawn = chosen or [each for each in rules if each.detector_fault == MISSING]
    return render(
        request,
        "night",
        instrument=instrument,
        report=report,
        rules=rules,
        broken=broken,
        # The rule that was asked for comes first, and then the most often broken.
        broken_rules=sorted(
            (each for each in rules if each.name in broken),
            key=lambda each: (each.name != rule, -len(unacknowledged(broken[each.name]))),
        ),
        drawn_rule=chosen[0].name if chosen else None,
        plane=focal_plane.tally(report, drawn) if instrument is LSSTCAM else None,
        strip=strip.Strip(report),
        kinds=strip.KINDS,
        unloaded=await consdb.read(lambda connection: problems.recorded(connection, instrument, day)),
        earlier=day_obs.shift(day, -1),
        later=day_obs.shift(day, 1),
        in_progress=day == day_obs.containing(datetime.now(UTC)),
    )


@router.get(NIGHTS + "/{name}/{day}/{seq_num}")
async def exposure_page(
    request: Request, consdb: SharedConsDb, name: str, day: Day, seq_num: int
) -> HTMLResponse:
    instrument = instrument_named(name)
    report, rules = await consdb.check(instrument, day), rules_for(instrument)
    seq_nums = list(report.img_types)
    if seq_num not in seq_nums:
        raise HTTPException(404, f"{instrument.name} has no exposure {seq_num} on {day}")
    violations = [violation for violation in report.violations if violation.seq_num == seq_num]
    tallies = {rule.name: focal_plane.tally(report, [rule], violations) for rule in rules}
    return render(
        request,
        "exposure",
        instrument=instrument,
        report=report,
        seq_num=seq_num,
        rules=rules,
        broken={violation.rule: violation for violation in violations},
        planes={rule: tally for rule, tally in tallies.items() if tally and instrument is LSSTCAM},
        columns=await consdb.read(
            lambda connection: browsing.exposure_columns(connection, instrument, day, seq_num)
        ),
        earlier=max((other for other in seq_nums if other < seq_num), default=None),
        later=min((other for other in seq_nums if other > seq_num), default=None),
    )
