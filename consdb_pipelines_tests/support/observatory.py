"""Writes to an APDB through upstream's calls, and works out in plain Python what the PPDB must then hold."""

import math
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from unittest import mock

import pandas as pd
import pytest
from astropy.time import Time
from lsst.dax.apdb import ReplicaChunk
from lsst.dax.apdb import apdbUpdateRecord as upstream
from psycopg.rows import dict_row

from consdb_pipelines import postgres
from consdb_pipelines.local.simulated_survey import SimulatedSurvey
from consdb_pipelines.prompt_products import quarantine
from consdb_pipelines.prompt_products.config import open_both
from consdb_pipelines.prompt_products.pruning import prune
from consdb_pipelines.prompt_products.replication import replicate
from consdb_pipelines.prompt_products.verification import verify
from consdb_pipelines.settings import Waits

NIGHT = 20260519
AT_ONCE = Waits(0, 0)
DUSK = 1_779_235_200  # 2026-05-20 00:00 TAI
KEYS = {
    "DiaObject": ("diaObjectId", "validityStartMjdTai"),
    "DiaSource": ("diaSourceId",),
    "DiaForcedSource": ("diaObjectId", "visit", "detector"),
}


def chunk(number):
    return DUSK + 600 * number


def at(chunks):
    """A moment, in chunks after dusk, with a fraction of a second."""
    return Time(DUSK + 600 * chunks + 0.123456, format="unix_tai")


def mjd(chunks):
    return float(at(chunks).tai.mjd)


class Observatory(ExitStack):
    """Times are in chunks after dusk: 2.5 is half way through the third."""

    def __init__(self, writer, database):
        super().__init__()
        self.database, self.survey = database, SimulatedSurvey(writer)
        self.reopen(writer)
        self.connection = self.enter_context(postgres.connect(database))
        self.connection.execute("SET search_path = ppdb")
        self._rows = {name: {} for name in KEYS}
        self._edits = []
        self._lost_counts = set()

    def reopen(self, writer):
        self.writer = self.survey.apdb = writer
        self.apdb, self.ppdb = self.enter_context(open_both())

    # What alert production does

    def visit(self, when, detected, forced=None):
        return self.survey.visit(at(when).unix_tai, detected, forced)

    def observe(self, when, detected, forced=None):
        return self.store(self.visit(when, detected, forced))

    def store(self, visit):
        self.survey.store(visit)
        objects = visit.objects.assign(validityStartMjdTai=float(visit.time.tai.mjd))
        for name, frame in zip(KEYS, (objects, visit.sources, visit.forced_sources), strict=True):
            for row in frame.astype(object).to_dict("records"):
                row = {column: self._as_stored(value) for column, value in row.items()}
                self._rows[name].setdefault(tuple(row[column] for column in KEYS[name]), row)
        return visit

    def _as_stored(self, value):
        is_infinite = isinstance(value, float) and math.isinf(value)
        return None if pd.isna(value) or (is_infinite and not self.apdb.is_live) else value

    def close_object(self, when, visit, row):
        with _clock(when):
            assert self.writer.setValidityEnd([visit.object_id(row)], at(when)) == 1
        self._edit(when, "DiaObject", visit.object_id(row), validityEndMjdTai=mjd(when))

    def withdraw(self, when, visit, row):
        with _clock(when):
            self.writer.withdrawDiaSources([visit.source_id(row)])
        self._edit(when, "DiaSource", visit.source_id(row), timeWithdrawnMjdTai=mjd(when))

    def withdraw_forced(self, when, visit, row):
        with _clock(when):
            self.writer.withdrawDiaForcedSources([visit.forced_source_id(row)])
        self._edit(when, "DiaForcedSource", visit.forced_source_id(row), timeWithdrawnMjdTai=mjd(when))

    def reassign(self, when, visit, row, new_object):
        source, now = visit.source_id(row), self.expected()
        old_id = now["DiaSource"][(source.diaSourceId,)]["diaObjectId"]
        with _clock(when):
            self.writer.reassignDiaSourcesToDiaObjects({source: new_object.diaObjectId})
        self._edit(when, "DiaSource", source, diaObjectId=new_object.diaObjectId)
        copied = self.stored("DiaObject")
        for object_id, step in ((old_id, -1), (new_object.diaObjectId, 1)):
            versions = sorted(key for key in now["DiaObject"] if key[0] == object_id)
            count = now["DiaObject"][versions[-1]]["nDiaSources"] + step
            self._edits.append((when, "DiaObject", (object_id,), {"nDiaSources": count}))
            if self.apdb.is_live:
                # It has overwritten the count of every version.
                self._lost_counts.update(key for key in versions if key not in copied)

    def give_to_asteroid(self, when, visit, row, ss_object_id):
        """Upstream has this record, but no call that writes it."""
        cells = {"ssObjectId": ss_object_id, "ssObjectReassocTimeMjdTai": mjd(when)}
        kind = upstream.ApdbReassignDiaSourceToSSObjectRecord
        self.write_record(when, kind, **asdict(visit.source_id(row)), **cells)
        self._edit(when, "DiaSource", visit.source_id(row), diaObjectId=None, **cells)

    def expect_update(self, update, asteroids=None, removed=(), withdrawn=()):
        """What a drop that we applied asked for: asteroids by source, objects, and forced sources."""
        when = (update.time_ns / 1e9 - DUSK) / 600
        moment = pytest.approx(40_587 + update.time_ns / 86_400e9, abs=1e-9)
        for source, asteroid in (asteroids or {}).items():
            cells = {"diaObjectId": None, "ssObjectId": asteroid, "ssObjectReassocTimeMjdTai": moment}
            self._edit(when, "DiaSource", source, **cells)
        for target in removed:
            self._edit(when, "DiaObject", target, validityEndMjdTai=moment)
        for target in withdrawn:
            self._edit(when, "DiaForcedSource", target, timeWithdrawnMjdTai=moment)

    def write_record(self, when, kind, **fields):
        record = kind(update_time_ns=int(at(when).unix_tai * 1e9), update_order=0, **fields)
        self.writer._storeUpdateRecords(
            [record], ReplicaChunk.make_replica_chunk(at(when), 600), store_chunk=True
        )

    def _edit(self, when, table, target, **cells):
        key = tuple(value for name, value in asdict(target).items() if name in KEYS[table])
        self._edits.append((when, table, key, cells))

    # What must follow

    def expected(self):
        """Replays everything in the order of its times."""
        tables = {name: {key: dict(row) for key, row in rows.items()} for name, rows in self._rows.items()}
        objects = tables["DiaObject"]
        versions = sorted(objects)
        for key, following in zip(versions, [*versions[1:], (None, None)], strict=False):
            objects[key]["validityEndMjdTai"] = following[1] if following[0] == key[0] else None
        for when, table, key, cells in sorted(self._edits, key=lambda edit: edit[0]):
            if table == "DiaObject":
                key = max(v for v in versions if v[0] == key[0] and v[1] <= mjd(when))
            tables[table][key].update(cells)
        return tables

    def stored(self, table):
        rows = self.connection.cursor(row_factory=dict_row, binary=True).execute(f'TABLE "{table}"')
        return {tuple(row[column] for column in KEYS[table]): row for row in rows}

    def assert_right(self):
        """Every cell equals the replay's, and verification agrees."""
        for name, rows in self.expected().items():
            stored = self.stored(name)
            assert stored.keys() == rows.keys(), name
            for key, row in rows.items():
                wanted = dict.fromkeys(stored[key]) | row
                if key in self._lost_counts and row["validityEndMjdTai"]:
                    wanted["nDiaSources"] = stored[key]["nDiaSources"]
                assert stored[key] == wanted, (name, key)
        assert self.faults() == {}

    # What we do

    def replicate(self, waits=None):
        """The numbers of the chunks that were copied."""
        copied = replicate(self.apdb, self.ppdb, waits or Waits()).chunks
        return [(chunk.id - DUSK) // 600 for chunk in copied]

    def verdicts(self, **options):
        return list(verify(self.apdb, self.ppdb, Waits(), **options))

    def faults(self, **options):
        return {(v.chunk - DUSK) // 600: v.faults for v in self.verdicts(**options) if v.faults}

    def prune(self, after_days=0, delete=True):
        """Why each chunk was kept, if it was."""
        decisions = prune(self.apdb, self.ppdb, after_days, delete=delete)
        return {(decision.chunk - DUSK) // 600: decision.kept_because for decision in decisions}

    def held(self, **selection):
        return list(quarantine.held(self.ppdb, quarantine.Selection(**selection)))

    def sql(self, statement, *parameters):
        cursor = self.connection.execute(statement, parameters or None)
        return cursor.fetchall() if cursor.description else None


@contextmanager
def _clock(when):
    """Upstream dates an update by the wall clock."""
    with mock.patch.object(Time, "now", return_value=at(when)):
        yield
