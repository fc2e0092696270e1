"""A night's folders against what the database last saw of them, without opening a file."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from consdb_pipelines import postgres
from consdb_pipelines.kpf import folders, problems
from consdb_pipelines.kpf.folders import Folder
from consdb_pipelines.kpf.levels import LEVELS, Level, datecode_of_folder
from consdb_pipelines.kpf.problems import FOLDER, Kind, Problem
from consdb_pipelines.kpf.settings import Roots

# One for each level, None where there is no file.
Stamps: TypeAlias = tuple[str | None, ...]

_NO_FILES: Stamps = (None,) * len(LEVELS)

# tsdb_base leads, so that rows which somebody has deleted are read again. Where Keck's ingester
# wrote them we have no stamps, and 'unknown' stands for each file that it must have seen.
_RECORDED = """
    SELECT "ObsID", coalesce(
        (SELECT ARRAY[l0, d2, l1, l2] FROM consdb_pipelines.tsdb_files WHERE obs_id = base."ObsID"),
        ARRAY[
            'unknown',
            NULL,
            CASE WHEN "L1_exists" OR (
                SELECT "DRPTAGL1" IS NOT NULL FROM public.tsdb_l1 WHERE "ObsID" = base."ObsID"
            ) THEN 'unknown' END,
            CASE WHEN "L2_exists" OR (
                SELECT "DRPTAGL2" IS NOT NULL FROM public.tsdb_l2 WHERE "ObsID" = base."ObsID"
            ) THEN 'unknown' END
        ]
    )
    FROM public.tsdb_base AS base WHERE datecode = %s
"""


@dataclass(slots=True)
class Observation:
    obs_id: str
    on_disk: Stamps
    to_record: Stamps  # also the last stamps of files that are out of sight, and whose rows stay
    losses: list[Problem]
    changed: bool
    unexamined: Sequence[Problem] = ()  # on record for a level whose folder cannot be listed now


@dataclass
class Survey:
    observations: list[Observation]
    recorded_problems: list[Problem]
    folder_problems: list[Problem]
    strays: int


def survey_night(
    connection: postgres.Connection,
    roots: Roots,
    datecode: int,
    only: Collection[str] | None = None,
    *,
    forgetting: bool = False,
) -> Survey:
    """With `forgetting`, what is lost counts as deleted."""
    with postgres.quick_reads(connection):
        rows = connection.execute(_RECORDED, [str(datecode)], binary=True).fetchall()
        known = problems.recorded(connection, datecode)
    recorded = {obs_id: tuple(stamps) for obs_id, stamps in rows}
    listed = [folders.list_folder(roots[level], level, datecode, only) for level in LEVELS]
    already_lost: dict[str, dict[Level, Problem]] = {}
    unexamined: dict[str, list[Problem]] = {}
    for problem in known:
        if listed[LEVELS.index(problem.level)].error:
            unexamined.setdefault(problem.obs_id, []).append(problem)
        elif problem.kind is Kind.LOST:
            already_lost.setdefault(problem.obs_id, {})[problem.level] = problem

    l0, d2, l1, l2 = (folder.stamps for folder in listed)
    obs_ids = {*recorded, *l0, *d2, *l1, *l2, *(problem.obs_id for problem in known)} - {FOLDER}
    observations = []
    for obs_id in sorted(obs_ids if only is None else obs_ids.intersection(only)):
        on_disk = (l0.get(obs_id), d2.get(obs_id), l1.get(obs_id), l2.get(obs_id))
        before, lost = recorded.get(obs_id, _NO_FILES), already_lost.get(obs_id, {})
        observation = Observation(obs_id, on_disk, on_disk, [], changed=False)
        if on_disk != before or lost:
            observation.unexamined = unexamined.get(obs_id, ())
            _hold_what_is_out_of_sight(observation, before, listed, lost, datecode, forgetting)
            now_lost = {loss.level for loss in observation.losses}
            observation.changed = observation.to_record != before or now_lost != lost.keys()
        observations.append(observation)
    unlisted = [
        Problem(datecode, FOLDER, level, Kind.BAD_FILE, f"cannot be listed: {folder.error}")
        for level, folder in zip(LEVELS, listed, strict=True)
        if folder.error
    ]
    return Survey(observations, known, unlisted, sum(folder.strays for folder in listed))


def _hold_what_is_out_of_sight(
    observation: Observation,
    before: Stamps,
    listed: list[Folder],
    already_lost: dict[Level, Problem],
    datecode: int,
    forgetting: bool,
) -> None:
    stamps = list(observation.on_disk)
    for position, (level, folder) in enumerate(zip(LEVELS, listed, strict=True)):
        if stamps[position] or not before[position]:
            continue
        if folder.error:
            stamps[position] = before[position]
        elif level is not Level.D2 and not forgetting:
            # A loss stands when the folder starts to fill again, or a restore would delete what it
            # has yet to reach.
            loss = already_lost.get(level)
            without_l0 = before[0] and not observation.on_disk[0]
            if not loss and (without_l0 or not folder.files):
                loss = Problem(datecode, observation.obs_id, level, Kind.LOST, _cause(level, folder))
            if loss:
                stamps[position] = before[position]
                observation.losses.append(loss)
    if Level.D2 in already_lost and not any(stamps):
        observation.losses.append(already_lost[Level.D2])
    observation.to_record = tuple(stamps)


def _cause(level: Level, folder: Folder) -> str:
    if not folder.files:
        return f"vanished with the night's {level} folder, which is missing or empty"
    return "vanished" if level is Level.L0 else "vanished, and so has its L0 file"


def known_nights(connection: postgres.Connection, roots: Roots) -> list[int]:
    """Every datecode that has a folder, a row or a problem, newest first."""
    # One probe of the index for each night, where DISTINCT would read all of it.
    stored = connection.execute(
        """
        WITH RECURSIVE nights AS (
            SELECT min(datecode) AS night FROM public.tsdb_base
            UNION ALL
            SELECT (SELECT min(datecode) FROM public.tsdb_base WHERE datecode > night)
            FROM nights WHERE night IS NOT NULL
        )
        SELECT night FROM nights WHERE night IS NOT NULL
        UNION SELECT datecode::text FROM consdb_pipelines.tsdb_problems
        """
    )
    nights = {datecode for (name,) in stored if (datecode := datecode_of_folder(name))}
    return sorted(nights.union(*(folders.list_root(root)[0] for root in roots.values())), reverse=True)


def changed_ids(observations: Iterable[Observation]) -> list[str]:
    return [observation.obs_id for observation in observations if observation.changed]
