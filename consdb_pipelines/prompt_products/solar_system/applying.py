"""Applying one day's results: the catalogues in one transaction, then the changes to the APDB."""

from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import UTC, datetime

from consdb_pipelines import day_obs, postgres
from consdb_pipelines.prompt_products.apdb.editors import editor_of
from consdb_pipelines.prompt_products.apdb.edits import Editor
from consdb_pipelines.prompt_products.apdb.source import Apdb
from consdb_pipelines.prompt_products.ppdb.database import Ppdb
from consdb_pipelines.prompt_products.solar_system import catalogues, changes, updates, validation
from consdb_pipelines.prompt_products.solar_system.drop import MANIFEST, Drop, RefusedDropError
from consdb_pipelines.prompt_products.solar_system.loading import stage_drop
from consdb_pipelines.prompt_products.solar_system.updates import Update


def apply(
    apdb: Apdb, ppdb: Ppdb, drop: Drop, *, allow_shrink: bool = False, repair: bool = False
) -> tuple[Update, bool]:
    """Returns the update, and whether it is new. With `repair`, an old one's changes are made again."""
    editor = editor_of(apdb)
    with _sole_applier(ppdb):
        last = _finished_latest(editor, ppdb)
        if last and drop.day_obs < last.day_obs:
            raise RefusedDropError(
                f"{MANIFEST}: {drop.day_obs} is older than {last.day_obs}, the last applied"
            )
        # One such mistake would have every later day refused.
        if drop.day_obs > day_obs.containing(datetime.now(UTC)):
            raise RefusedDropError(f"{MANIFEST}: night {drop.day_obs} has not begun")
        fingerprint = drop.fingerprint()
        if last and (last.day_obs, last.fingerprint) == (drop.day_obs, fingerprint):
            if repair:
                changes.send(editor, ppdb, last, as_repair=True)
                changes.resettle(ppdb, last, source_is_live=apdb.is_live)
            return last, False
        try:
            with ppdb.connection.transaction():
                update = _commit_to(ppdb, drop, last, fingerprint, allow_shrink)
        except postgres.REFUSED_DATA as error:
            raise RefusedDropError(f"the PPDB refuses the drop: {postgres.explain(error)}") from None
        return _finish(editor, ppdb, update), True


def finish_interrupted(apdb: Apdb, ppdb: Ppdb) -> Update | None:
    """Returns the last update. Finishing it needs none of its files."""
    with _sole_applier(ppdb):
        return _finished_latest(editor_of(apdb), ppdb)


def _finished_latest(editor: Editor, ppdb: Ppdb) -> Update | None:
    last = updates.latest(ppdb)
    return _finish(editor, ppdb, last) if last and not last.finished_at else last


def _sole_applier(ppdb: Ppdb) -> AbstractContextManager[None]:
    """Not replication's lock, so that it carries on meanwhile."""
    return postgres.advisory_lock(ppdb.connection, f"ssp:{ppdb.schema}")


def agreement(apdb: Apdb, ppdb: Ppdb, update: Update) -> changes.Agreement | None:
    """None until replication has brought the update's changes to the PPDB."""
    if update.time_ns in updates.under_way(ppdb):
        return None
    return changes.compare(editor_of(apdb), ppdb, update)


def _commit_to(ppdb: Ppdb, drop: Drop, last: Update | None, fingerprint: str, allow_shrink: bool) -> Update:
    stages = stage_drop(ppdb, drop)
    under_way = updates.under_way(ppdb)
    catalogues.join_whole_tables(ppdb)
    catalogues.find_lacking_rows(ppdb, under_way)
    faults = [] if allow_shrink else list(validation.shrinkage(ppdb, drop, last.counts if last else {}))
    if faults := faults + list(validation.row_faults(ppdb, drop)):
        raise RefusedDropError(*faults)
    counts = catalogues.merge(ppdb, stages)
    update = updates.begin(last, drop.day_obs, fingerprint)
    update = replace(update, counts=counts | changes.note_staged_changes(ppdb, update))
    updates.record(ppdb, update)
    return update


def _finish(editor: Editor, ppdb: Ppdb, update: Update) -> Update:
    changes.send(editor, ppdb, update)
    update = replace(update, finished_at=datetime.now(UTC))
    updates.record(ppdb, update)
    return update
