"""The baseline for checking: a script that sends one UNION ALL of a counting query per rule, joined by id.

Run as a script, it stands for today's whole job. It imports nothing from this project.
"""

import os
import sys

import sqlalchemy

_DETECTORS = "cdb_lsstcam.exposure e {} cdb_lsstcam.ccdexposure c USING (exposure_id)"
_REDUCED = "cdb_lsstcam.ccdexposure_quicklook q ON q.ccdexposure_id = c.ccdexposure_id"
_MEASURED = "cdb_lsstcam.ccdvisit1_quicklook q ON q.ccdvisit_id = c.ccdexposure_id"
_IMAGING = "img_type NOT IN ('indome', 'test')"


def _rule(name: str, source: str, scope: str = "true", having: str = "") -> str:
    grouping = f"GROUP BY e.day_obs, e.seq_num HAVING {having}" if having else ""
    return (
        f"SELECT '{name}', e.day_obs, e.seq_num FROM {source} WHERE e.day_obs = :day AND {scope} {grouping}"
    )


def _without_row(table: str, id_column: str) -> str:
    return f"NOT EXISTS (SELECT FROM cdb_lsstcam.{table} q WHERE q.{id_column} = e.exposure_id)"


_INNER = _DETECTORS.format("JOIN")
_LSSTCAM = [
    _rule(
        "ccdexposure_completeness",
        _DETECTORS.format("LEFT JOIN"),
        having="(count(detector), min(detector), max(detector), sum(detector)) <> (205, 0, 204, 20910)",
    ),
    _rule(
        "exposure_id_encoding", "cdb_lsstcam.exposure e", "exposure_id <> day_obs * 100000::bigint + seq_num"
    ),
    _rule("ccdexposure_key_agreement", _INNER, "(c.day_obs, c.seq_num) <> (e.day_obs, e.seq_num)"),
    *(
        _rule(
            "no_guider_products",
            f"cdb_lsstcam.ccdexposure e JOIN {products.replace(' c.', ' e.')}",
            "e.detector IN (189, 190, 193, 194, 197, 198, 201, 202)",
        )
        for products in (_REDUCED, _MEASURED)
    ),
    _rule(
        "exposure_quicklook_coverage",
        "cdb_lsstcam.exposure e",
        "img_type IN ('science', 'acq', 'cwfs', 'focus', 'engtest') AND "
        + _without_row("exposure_quicklook", "exposure_id"),
    ),
    _rule(
        "visit1_quicklook_coverage",
        "cdb_lsstcam.exposure e",
        f"{_IMAGING} AND {_without_row('visit1_quicklook', 'visit_id')}",
    ),
    _rule(
        "ccdexposure_quicklook_coverage",
        f"{_INNER} LEFT JOIN {_REDUCED}",
        _IMAGING,
        "count(q.ccdexposure_id) < CASE img_type WHEN 'cwfs' THEN 189 ELSE 197 END",
    ),
    _rule(
        "ccdvisit1_quicklook_coverage",
        f"{_INNER} LEFT JOIN {_MEASURED}",
        "img_type IN ('science', 'acq')",
        "count(q.ccdvisit_id) < 193",
    ),
    _rule(
        "no_calibration_science_products",
        f"{_INNER} JOIN {_MEASURED}",
        "img_type IN ('bias', 'flat', 'dark')",
        "count(*) > 0",
    ),
]
QUERY = sqlalchemy.text(" UNION ALL ".join(_LSSTCAM) + " ORDER BY 1, 2, 3")


def connect(environment: dict[str, str]) -> sqlalchemy.Connection:
    user, password, host, port, name = (
        environment[f"DB_{part}"] for part in ["USER", "PASS", "HOST", "PORT", "NAME"]
    )
    url = sqlalchemy.URL.create("postgresql+psycopg2", user, password, host, int(port), name)
    return sqlalchemy.create_engine(url).connect()


def violations(connection: sqlalchemy.Connection, day: int) -> list[tuple[str, int]]:
    return [(rule, seq_num) for rule, _, seq_num in connection.execute(QUERY, {"day": day})]


if __name__ == "__main__":
    print(len(violations(connect(dict(os.environ)), int(sys.argv[1]))))
