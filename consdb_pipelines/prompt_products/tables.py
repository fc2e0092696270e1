"""The three tables that are replicated."""

from dataclasses import dataclass

OBJECT_ID, MIDPOINT = "diaObjectId", "midpointMjdTai"
START, END, COUNT = "validityStartMjdTai", "validityEndMjdTai", "nDiaSources"
# What the ledger and the reports call a chunk's update records.
UPDATES = "updates"


@dataclass(frozen=True)
class DiaTable:
    name: str
    key: tuple[str, ...]
    mutable: tuple[str, ...]  # the columns that later rows and update records change


DIA_OBJECT = DiaTable("DiaObject", (OBJECT_ID, START), (END, COUNT))
DIA_SOURCE = DiaTable(
    "DiaSource",
    ("diaSourceId",),
    (OBJECT_ID, "ssObjectId", "ssObjectReassocTimeMjdTai", "timeWithdrawnMjdTai"),
)
DIA_FORCED_SOURCE = DiaTable("DiaForcedSource", (OBJECT_ID, "visit", "detector"), ("timeWithdrawnMjdTai",))
DIA_TABLES = (DIA_OBJECT, DIA_SOURCE, DIA_FORCED_SOURCE)
