"""Full-size LSSTCam nights with filled rows, made inside the server because that is quickest."""

import random

from consdb_pipelines import day_obs, postgres
from consdb_pipelines.consdb.identifiers import ExposureName
from consdb_pipelines.consdb.instruments import GUIDERS, LSSTCAM, MEASURED, SCIENCE
from consdb_pipelines.consdb.tables import QUICKLOOK_TABLES, Layout

EXPOSURES = 1000
# In every hundred exposures.
IMG_TYPES = ["science"] * 84 + ["acq"] * 4 + ["cwfs"] * 4 + ["bias", "dark", "flat", "flat"] * 2
REGION = "Polygon ICRS" + " 123.456789 -12.345678" * 4

_SCOPES = {
    "exposure_quicklook": "img_type NOT IN ('bias', 'flat')",
    "visit1_quicklook": "true",
    "ccdexposure_quicklook": f"detector <> ALL(ARRAY{sorted(GUIDERS)})"
    " AND (img_type <> 'cwfs' OR detector < 189)",
    "ccdvisit1_quicklook": f"detector = ANY(ARRAY{sorted(MEASURED)}) AND img_type IN ('science', 'acq')",
}


def fill_parents(connection: postgres.Connection, day: int, exposures: int = EXPOSURES) -> None:
    first_id = ExposureName("MC", "O", day, 0).first_ccdexposure_id
    connection.execute(
        f"""
        SET session_replication_role = replica;
        INSERT INTO cdb_lsstcam.exposure
            (exposure_id, exposure_name, controller, day_obs, seq_num, img_type, exp_time)
        SELECT {day}00000 + n, 'MC_O_{day}_' || lpad(n::text, 6, '0'), 'O', {day}, n,
               (ARRAY{IMG_TYPES})[1 + n % 100], 30
        FROM generate_series(1, {exposures}) AS n;
        INSERT INTO cdb_lsstcam.ccdexposure
            (ccdexposure_id, exposure_id, day_obs, seq_num, detector, s_region)
        SELECT {first_id} + n * 256 + detector, {day}00000 + n, {day}, n, detector, '{REGION}'
        FROM generate_series(1, {exposures}) AS n, generate_series(0, 204) AS detector ORDER BY 1;
        RESET session_replication_role
        """
    )


def fill_quicklook(connection: postgres.Connection, day: int) -> None:
    layout = Layout(connection, LSSTCAM)
    for spec in QUICKLOOK_TABLES:
        assert spec.parent
        keys = {spec.id_column: spec.parent.id_column} | {name: name for name in spec.natural_key}
        columns = layout.table(spec).columns
        join = "JOIN cdb_lsstcam.ccdexposure USING (day_obs, seq_num)" if "detector" in keys else ""
        connection.execute(
            f"""
            SET session_replication_role = replica;
            INSERT INTO cdb_lsstcam.{spec.name} ({", ".join(columns)})
            SELECT {", ".join(keys.get(name, "random() * 100") for name in columns)}
            FROM cdb_lsstcam.exposure {join}
            WHERE day_obs = {day} AND {_SCOPES[spec.name]} ORDER BY {spec.parent.id_column};
            RESET session_replication_role
            """
        )


def plant_faults(connection: postgres.Connection, day: int, violations: int, seed: int) -> None:
    """Remove random science detectors' rows from that many exposures, one violation each."""
    rng = random.Random(seed)
    science = [n for n in range(1, EXPOSURES + 1) if IMG_TYPES[n % 100] == "science"]
    for seq_num in rng.sample(science, violations):
        connection.execute(
            f"DELETE FROM cdb_lsstcam.{rng.choice(['ccdexposure_quicklook', 'ccdvisit1_quicklook'])}"
            " WHERE day_obs = %s AND seq_num = %s AND detector = ANY(%s)",
            [day, seq_num, rng.sample(sorted(SCIENCE), rng.choice([1, 1, 2, 9]))],
        )


def fill_history(connection: postgres.Connection, last_day: int, nights: int) -> None:
    for day in day_obs.span(day_obs.shift(last_day, 1 - nights), last_day):
        fill_parents(connection, day)
        fill_quicklook(connection, day)
