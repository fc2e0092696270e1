"""An audit of DiaObject's validity intervals that relies on none of the code that sets them."""

from collections.abc import Sequence

from consdb_pipelines.prompt_products.chunks import SAME_INSTANT_SECONDS, to_mjd
from consdb_pipelines.prompt_products.ppdb.database import Ppdb

_NEWEST_CHUNK_WITH_OBJECTS = """
SELECT apdb_replica_chunk FROM "PpdbReplicaChunk"
WHERE apdb_replica_chunk <= ((SELECT max("validityStartMjdTai") FROM "DiaObject") - 40587) * 86400 + %s
ORDER BY 1 DESC LIMIT 1
"""
_NEXT_CHUNK = 'SELECT min(apdb_replica_chunk) FROM "PpdbReplicaChunk" WHERE apdb_replica_chunk > %s'
_BROKEN = """
SELECT "diaObjectId" FROM "DiaObject" AS r
WHERE "validityStartMjdTai" BETWEEN %s AND %s AND (
    "validityEndMjdTai" < "validityStartMjdTai" OR (
        SELECT coalesce(p."validityEndMjdTai", 'infinity') > r."validityStartMjdTai" FROM "DiaObject" AS p
        WHERE p."diaObjectId" = r."diaObjectId" AND p."validityStartMjdTai" < r."validityStartMjdTai"
        ORDER BY p."validityStartMjdTai" DESC LIMIT 1
    ) OR coalesce("validityEndMjdTai", 'infinity') > (
        SELECT min(n."validityStartMjdTai") FROM "DiaObject" AS n
        WHERE n."diaObjectId" = r."diaObjectId" AND n."validityStartMjdTai" > r."validityStartMjdTai"
    )
)
"""


def objects_with_broken_intervals(ppdb: Ppdb, chunk_ids: Sequence[int]) -> list[int]:
    """Those whose version in these chunks, or else in the newest, runs backwards or overlaps a neighbour."""
    execute, broken = ppdb.connection.execute, set[int]()
    for start in chunk_ids or [row[0] for row in execute(_NEWEST_CHUNK_WITH_OBJECTS, [SAME_INSTANT_SECONDS])]:
        [(end,)] = execute(_NEXT_CHUNK, [start])
        window = [to_mjd(start - SAME_INSTANT_SECONDS), to_mjd(end or float("inf"))]
        broken.update(object_id for (object_id,) in execute(_BROKEN, window))
    return sorted(broken)
