"""Turns today's schema into the layout that LSSTCam had until 1.9.0."""

DETECTOR_CHILDREN = {
    "ccdexposure_camera": "ccdexposure_id",
    "ccdexposure_quicklook": "ccdexposure_id",
    "ccdvisit1_quicklook": "ccdvisit_id",
}


def drop_combined_foreign_keys(connection, schema):
    """Those that hold an id and a natural key together."""
    combined = connection.execute(
        """
        SELECT conrelid::regclass::text, conname FROM pg_constraint
        WHERE connamespace = %s::regnamespace AND contype = 'f'
          AND pg_get_constraintdef(oid) ~ 'FOREIGN KEY .\\w+_id, day_obs'
        """,
        [schema],
    ).fetchall()
    assert combined
    for table, name in combined:
        connection.execute(f'ALTER TABLE {table} DROP CONSTRAINT "{name}"')


def make_old_layout(connection, schema):
    drop_combined_foreign_keys(connection, schema)
    for table, id_column in DETECTOR_CHILDREN.items():
        connection.execute(
            f"ALTER TABLE {schema}.{table} DROP day_obs, DROP seq_num, DROP detector;"
            f"ALTER TABLE {schema}.{table} ADD PRIMARY KEY ({id_column})"
        )
    connection.execute(
        f"ALTER TABLE {schema}.ccdexposure DROP CONSTRAINT ccdexposure_pkey CASCADE,"
        " ADD PRIMARY KEY (ccdexposure_id), ADD UNIQUE (day_obs, seq_num, detector)"
    )
