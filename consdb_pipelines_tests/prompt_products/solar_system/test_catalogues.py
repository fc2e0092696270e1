"""Replacing the catalogues in place."""

import random
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.compute as pc

from consdb_pipelines import postgres
from consdb_pipelines_tests.support.command import wait_for
from consdb_pipelines_tests.support.drops import asteroid, with_cell
from consdb_pipelines_tests.support.observatory import AT_ONCE, NIGHT


def test_only_changed_rows_are_written_and_grants_and_views_survive(observatory, drops):
    first = drops.tables(range(20))
    drops.apply(first)
    observatory.sql("CREATE VIEW near AS SELECT * FROM mpc_orbits; GRANT SELECT ON mpc_orbits TO public")
    before = dict(observatory.sql("SELECT id, xmin::text FROM mpc_orbits"))
    added = drops.tables([20, 21])
    second = {name: pa.concat_tables([table.slice(1), added[name]]) for name, table in first.items()}
    second["mpc_orbits"] = with_cell(with_cell(second["mpc_orbits"], "e", 0, 0.123), "q", 1, None)

    counts = drops.apply(second, NIGHT + 1).counts
    assert counts["mpc_orbits"] == {"added": 2, "updated": 2, "removed": 1, "kept": 0}
    assert counts["SSObject"] == {"added": 2, "updated": 0, "removed": 1, "kept": 0}
    for name, table in second.items():
        drops.assert_stored(name, table)
    after = observatory.sql("SELECT id, xmin::text FROM mpc_orbits ORDER BY 1")
    assert [key for key, writer in after if before.get(key) != writer] == [2, 3, 21, 22]
    usable = "SELECT count(*), has_table_privilege('public', 'mpc_orbits', 'SELECT') FROM near"
    assert observatory.sql(usable) == [(21, True)]


def test_what_is_still_referred_to_is_kept_and_older_ss_sources_survive(observatory, drops):
    visit = observatory.observe(0.1, range(4))
    observatory.give_to_asteroid(0.2, visit, 3, asteroid(2))
    observatory.replicate()
    first = drops.tables(range(6), {visit.source_id(0): 0})
    drops.apply(first)
    only_reassociated = drops.tables(range(6), {visit.source_id(1): 1})
    del only_reassociated["SSSource"]
    drops.apply(only_reassociated)

    # An older SSSource needs 0, a change on its way 1, a DiaSource 2, and the new SSSource 3.
    second = drops.tables([5], {visit.source_id(2): 3})
    counts = drops.apply(second, NIGHT + 1, allow_shrink=True).counts
    assert [(counts[name]["kept"], counts[name]["removed"]) for name in ("SSObject", "mpc_orbits")] == [
        (4, 1),
        (4, 1),
    ]
    assert observatory.sql("SELECT id - 1 FROM mpc_orbits ORDER BY 1") == [(0,), (1,), (2,), (3,), (5,)]
    drops.assert_stored("SSSource", pa.concat_tables([first["SSSource"], second["SSSource"]]))
    observatory.replicate(AT_ONCE)
    assert drops.apply(drops.tables([5]), NIGHT + 2).counts["SSObject"]["kept"] == 4


def test_any_reshuffle_of_ids_and_designations_ends_in_just_the_drop(observatory, drops):
    visit, rng = observatory.observe(0.1, range(3)), random.Random(5)
    observatory.replicate()
    drops.apply(drops.tables(range(12), {visit.source_id(row): row for row in range(3)}))

    def shuffled(table, column, values):
        values = pa.array(rng.sample(values, table.num_rows), table[column].type)
        return table.set_column(table.column_names.index(column), column, values)

    for day in range(8):
        numbers = [0, 1, 2, *rng.sample(range(3, 12), 6)]
        orbits, objects = drops.tables(numbers).values()
        orbits = shuffled(orbits, "id", range(1, 13))
        packed = "packed_primary_provisional_designation"
        orbits = shuffled(orbits, packed, [f"K26A{number}" for number in range(12)])
        objects = shuffled(objects, "designation", objects["designation"].to_pylist())
        drops.apply({"mpc_orbits": orbits, "SSObject": objects}, NIGHT + day, allow_shrink=True)
        drops.assert_stored("mpc_orbits", orbits)
        drops.assert_stored("SSObject", objects)


def test_readers_are_not_blocked_and_see_yesterday_until_the_commit(observatory, drops):
    yesterday, today = drops.tables(range(10)), drops.tables(range(1, 12))
    drops.apply(yesterday)
    observatory.sql("SET lock_timeout = '2s'")
    with postgres.connect(observatory.database) as blocker, ThreadPoolExecutor() as pool:
        with blocker.transaction():
            # It is written last, after the catalogues.
            blocker.execute("LOCK ppdb.pipelines_ssp_updates IN SHARE MODE")
            applying = pool.submit(drops.apply, today, NIGHT + 1)
            wait_for(lambda: observatory.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
            for name, table in yesterday.items():
                drops.assert_stored(name, table)
        applying.result()
    for name, table in today.items():
        drops.assert_stored(name, table)


def test_a_column_that_the_drop_lacks_becomes_null_and_times_without_a_zone_are_utc(drops):
    tables = drops.tables(range(5))
    drops.apply(tables)
    orbits = tables["mpc_orbits"].drop_columns("e")
    place = orbits.column_names.index("updated_at")
    naive = orbits.set_column(place, "updated_at", pc.cast(orbits["updated_at"], pa.timestamp("us")))
    drops.apply(tables | {"mpc_orbits": naive})
    drops.assert_stored("mpc_orbits", orbits)
