"""Loading a night's quicklook files, each in one transaction, streamed so that size costs no memory."""

import re
from collections.abc import Iterator

import pyarrow as pa
from pyarrow import csv as arrow_csv

from consdb_pipelines import postgres
from consdb_pipelines.consdb.outcome import Outcome, Progress
from consdb_pipelines.consdb.problems import Problem
from consdb_pipelines.consdb.quicklook.parents import Parents
from consdb_pipelines.consdb.quicklook.preparing import Preparation, column_types
from consdb_pipelines.consdb.quicklook.readers import FORMATS, read_rows
from consdb_pipelines.consdb.quicklook.rejections import Rejections
from consdb_pipelines.consdb.tables import QUICKLOOK_TABLES, Layout, TableSpec
from consdb_pipelines.errors import BadFileError
from consdb_pipelines.files import File, Root
from consdb_pipelines.staging import Merge, Stage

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
        parents = Parents(connection, layout, spec, day_obs)
        for file in parts:
            progress(done, len(files))
            outcome.include(
                _load_file(
                    connection, layout, spec, parents, file, Merge.REPLACE if overwrite else Merge.FILL
                )
            )
            done += 1
        if overwrite:
            # One part's blank must not erase what an earlier part has just supplied.
            for file in parts[:-1]:
                _load_file(connection, layout, spec, parents, file, Merge.FILL)
    return outcome


def _format_of(file: File) -> str:
    return file.name.lower().rpartition(".")[2]


def _load_file(
    connection: postgres.Connection, layout: Layout, spec: TableSpec, parents: Parents, file: File, how: Merge
) -> Outcome:
    table, rejections, outcome = layout.table(spec), Rejections(), Outcome()
    try:
        with file.open() as stream, connection.transaction():
            rows = read_rows(stream, _format_of(file), column_types(spec, table), rejections)
            preparation = Preparation(rows, spec, table, parents, rejections)
            stage = Stage(connection, table, preparation.columns)
            stage.copy_csv(_as_csv(preparation.batches()))
            disputed = stage.drop_repeats(spec.id_column)
            changes = stage.merge(layout.unique_key(spec), how, fixed=[spec.id_column])
    except BadFileError as error:
        causes = [str(error)]
    except (pa.ArrowException, UnicodeError) as error:
        causes = [f"truncated or not valid {_format_of(file)}: {error}"]
    except postgres.REFUSED_DATA as error:
        causes = [f"not loaded: {postgres.explain(error)}"]
    else:
        outcome.changes[spec.name] = changes
        examples = (f"{spec.id_column}={key}" for key in disputed)
        rejections.add("given more than once with different values", len(disputed), examples)
        causes = rejections.messages()
        if unknown := preparation.unknown_columns:
            causes.append(f"unknown column not loaded, as {spec.name} has none such: {', '.join(unknown)}")
    outcome.problems = [Problem.of(file.path, cause) for cause in causes]
    return outcome


def _as_csv(batches: Iterator[pa.RecordBatch]) -> Iterator[memoryview]:
    for batch in batches:
        sink = pa.BufferOutputStream()
        arrow_csv.write_csv(batch, sink, arrow_csv.WriteOptions(include_header=False))
        yield memoryview(sink.getvalue())
