"""Loading a night's quicklook files, each in one transaction, streamed so that size costs no memory."""

import re
from collections.abc import Callable, Iterator
from functools import partial

import pyarrow as pa

from consdb_pipelines import postgres
from consdb_pipelines.consdb.outcome import Outcome, Progress
from consdb_pipelines.consdb.problems import Problem
from consdb_pipelines.consdb.quicklook.parents import Parents
from consdb_pipelines.consdb.quicklook.preparing import Preparation, column_types
from consdb_pipelines.consdb.tables import QUICKLOOK_TABLES, Layout, TableSpec
from consdb_pipelines.errors import BadFileError
from consdb_pipelines.files import File, Root
from consdb_pipelines.staging import Changes, Merge, Stage, scratch_copy
from consdb_pipelines.tabular.readers import FORMATS, as_csv, read_rows
from consdb_pipelines.tabular.rejections import EXAMPLES, Rejections

_SPECS = {spec.name: spec for spec in QUICKLOOK_TABLES}
# Notes and logs may lie beside the data. A file that looks like data is never passed over in silence.
_LOOKS_LIKE_DATA = re.compile(rf"quicklook|\.({'|'.join(FORMATS)})\b")


def load_quicklook(
    connection: postgres.Connection,
    layout: Layout,
    root: Root,
    day_obs: int,
    overwrite: bool,
    progress: Progress,
) -> Outcome:
    folder = f"{layout.instrument.name}/{day_obs}"
    files = [file for file in root.files_in(folder) if _LOOKS_LIKE_DATA.search(file.name.lower())]
    outcome = Outcome(files=len(files))
    by_table: dict[TableSpec, list[File]] = {}
    for file in files:
        spec = _SPECS.get(file.name.lower().partition(".")[0])
        if spec and _format_of(file) in FORMATS:
            by_table.setdefault(spec, []).append(file)
        else:
            pattern = (
                f"<table>[.<part>].{{{','.join(FORMATS)}}}, where the table is one of {', '.join(_SPECS)}"
            )
            outcome.problems.append(Problem.of(file.path, f"not loaded: its name is not {pattern}"))

    done = len(outcome.problems)
    for spec, parts in by_table.items():
        loader = _TableLoader(connection, layout, spec, day_obs)
        for part in loader.overwrite(parts) if overwrite else loader.fill(parts):
            outcome.include(part)
            progress(done := done + 1, len(files))
            pa.default_memory_pool().release_unused()
    return outcome


def _format_of(file: File) -> str:
    return file.name.lower().rpartition(".")[2]


class _TableLoader:
    def __init__(
        self, connection: postgres.Connection, layout: Layout, spec: TableSpec, day_obs: int
    ) -> None:
        self._connection, self._spec = connection, spec
        self._table, self._key = layout.table(spec), layout.unique_key(spec)
        self._parents = Parents(connection, layout, spec, day_obs)

    def fill(self, parts: list[File]) -> Iterator[Outcome]:
        return (self._load(file, partial(self._merge, Merge.FILL)) for file in parts)

    def overwrite(self, parts: list[File]) -> Iterator[Outcome]:
        if len(parts) == 1:
            yield self._load(parts[0], partial(self._merge, Merge.REPLACE))
            return
        # The parts are combined first, so that one's blank never erases another's value, even briefly.
        with scratch_copy(self._connection, self._table, self._key) as combined:

            def replace_with_combined(stage: Stage) -> Changes:
                stage.take_values_from(combined, self._key)
                return self._merge(Merge.REPLACE, stage)

            for file in parts:
                self._load(file, lambda stage: stage.merge(self._key, Merge.PREFER, into=combined))
            for file in parts:
                yield self._load(file, replace_with_combined)

    def _merge(self, how: Merge, stage: Stage) -> Changes:
        return stage.merge(self._key, how, fixed=[self._spec.id_column])

    def _load(self, file: File, write: Callable[[Stage], Changes]) -> Outcome:
        spec, table, rejections, outcome = self._spec, self._table, Rejections(), Outcome()
        try:
            with file.open() as stream, self._connection.transaction():
                keys = (spec.id_column, "seq_num")
                rows = read_rows(stream, _format_of(file), column_types(spec, table), keys, rejections)
                preparation = Preparation(rows, spec, table, self._parents, rejections)
                stage = Stage(self._connection, table, preparation.columns)
                stage.copy_csv(as_csv(preparation.batches()))
                disputed, first_disputed = stage.drop_repeats(spec.id_column, EXAMPLES)
                changes = write(stage)
        except BadFileError as error:
            causes = [str(error)]
        except (pa.ArrowException, UnicodeError) as error:
            causes = [f"truncated or not valid {_format_of(file)}: {error}"]
        except postgres.REFUSED_DATA as error:
            causes = [f"not loaded: {postgres.explain(error)}"]
        else:
            outcome.changes[spec.name] = changes
            examples = (f"{spec.id_column}={key}" for key in first_disputed)
            rejections.add("given more than once with different values", disputed, examples)
            causes = rejections.messages()
            if unknown := preparation.unknown_columns:
                causes.append(
                    f"unknown column not loaded, as {spec.name} has none such: {', '.join(unknown)}"
                )
        outcome.problems = [Problem.of(file.path, cause) for cause in causes]
        return outcome
