"""Asset keys that several modules name."""

import dagster as dg

from consdb_pipelines.prompt_products.tables import DIA_FORCED_SOURCE, DIA_OBJECT, DIA_SOURCE

GROUP = "prompt_products"
REPLICA_CHUNKS = dg.AssetKey(["apdb", "replica_chunks"])
DIA_KEYS = {
    DIA_OBJECT: dg.AssetKey(["ppdb", "dia_object"]),
    DIA_SOURCE: dg.AssetKey(["ppdb", "dia_source"]),
    DIA_FORCED_SOURCE: dg.AssetKey(["ppdb", "dia_forced_source"]),
}
VERIFIED_NIGHT = dg.AssetKey(["ppdb", "verified_night"])

SSP_GROUP = "solar_system"
UNASSOCIATED_SOURCES = dg.AssetKey(["ssp", "unassociated_sources"])
DAILY_UPDATE = dg.AssetKey(["ssp", "daily_update"])
CATALOGUE_KEYS = {
    "mpc_orbits": dg.AssetKey(["ppdb", "mpc_orbits"]),
    "SSObject": dg.AssetKey(["ppdb", "ss_object"]),
    "SSSource": dg.AssetKey(["ppdb", "ss_source"]),
}
