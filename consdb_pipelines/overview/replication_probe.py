"""How replication stands: what the PPDB has copied and holds back, and what waits in the APDB."""

from datetime import UTC, datetime

from consdb_pipelines import day_obs, settings
from consdb_pipelines.overview.standing import COMMAND, CONNECTION_LABEL, Standing, reading, span, when
from consdb_pipelines.prompt_products import quarantine
from consdb_pipelines.prompt_products.backlog import Backlog, survey
from consdb_pipelines.prompt_products.config import open_apdb, read_ppdb_config
from consdb_pipelines.prompt_products.health import lag_limit_seconds
from consdb_pipelines.prompt_products.ppdb.database import Ppdb
from consdb_pipelines.prompt_products.solar_system import updates
from consdb_pipelines.wording import counted


def probe(standing: Standing) -> None:
    standing.server = "the PPDB"
    config, waits = read_ppdb_config(), settings.replication_waits()
    with reading(config.database) as connection:
        ppdb = Ppdb(connection, config.schema)
        [(standing.last_success,)] = connection.execute("SELECT max(read_at) FROM pipelines_ledger")
        _note_quarantine(standing, quarantine.count(ppdb, quarantine.Selection()))
        if settings.ssp_drop_root():
            _note_solar_system(standing, ppdb)
        standing.server = "the APDB"
        with open_apdb(CONNECTION_LABEL) as apdb:
            backlog = survey(apdb, ppdb, waits, recount_seconds=0)
            _note_backlog(standing, backlog, lag_limit_seconds(waits))


def _note_backlog(standing: Standing, backlog: Backlog, limit_seconds: float) -> None:
    standing.lag_seconds = lag = max((chunk.age() for chunk in backlog.ready), default=0)
    standing.backlog = len(backlog.ready)
    standing.measure("replication_lag_seconds", lag)
    standing.measure("replication_ready_chunks", len(backlog.ready))
    standing.note(
        "lag",
        f"{span(lag)}, where the limit is {span(limit_seconds)}" if backlog.ready else "none",
        f"{COMMAND} ppdb replicate" if lag > limit_seconds else None,
    )
    standing.note(
        "backlog",
        f"{counted(len(backlog.ready), 'chunk')} ready, {len(backlog.too_young)} still being written",
    )


def _note_quarantine(standing: Standing, held: quarantine.Counts) -> None:
    standing.rejected = held.rows
    standing.measure("replication_waiting_updates", held.updates)
    # An update is applied by itself when its row arrives.
    remedy = f"{COMMAND} ppdb quarantine  # then `retry` or `dismiss`" if held.rows else None
    standing.note("rejected rows", str(held), remedy)


def _note_solar_system(standing: Standing, ppdb: Ppdb) -> None:
    latest, night = updates.latest(ppdb), day_obs.last_finished()
    if datetime.now(UTC) <= updates.deadline(night):
        night = day_obs.shift(night, -1)
    if latest and not latest.finished_at:
        text, wanted = f"the update of {latest.day_obs} was interrupted", latest.day_obs
    elif not latest or latest.day_obs < night:
        text, wanted = f"the update of {night} is overdue", night
    else:
        assert latest.finished_at
        standing.note("Solar System", f"the update of {latest.day_obs} landed {when(latest.finished_at)}")
        return
    standing.note("Solar System", text, f'{COMMAND} ssp apply "$SSP_DROP_ROOT/{wanted}"')
