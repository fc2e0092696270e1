"""`consdb-pipelines tsdb ...`: the commands that only read."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from consdb_pipelines import postgres
from consdb_pipelines.errors import CannotRunError, UsageError
from consdb_pipelines.kpf import settings
from consdb_pipelines.replacing import replacing

if TYPE_CHECKING:
    from consdb_pipelines.kpf.selection import Filters


def _many(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=f"{text} May be repeated.")


Names = list[str] | None
Keywords = Annotated[
    list[str], typer.Argument(metavar="KEYWORD...", help="In any case, and with * or ? for several.")
]
Start = Annotated[str | None, typer.Option(metavar="DAY", help="The first datecode.")]
End = Annotated[str | None, typer.Option(metavar="DAY", help="The last datecode.")]
Objects = Annotated[Names, _many("--object", "NAME", "OBJECT is exactly this.")]
ObjectContains = Annotated[str | None, typer.Option(metavar="TEXT", help="OBJECT holds this, in any case.")]
Sources = Annotated[Names, _many("--source", "SOURCE", "Such as Star, Sun, LFC or Bias.")]
NotJunk = Annotated[bool, typer.Option("--not-junk", help="NOTJUNK is true.")]
QcPass = Annotated[Names, _many("--qc-pass", "FLAG", "The flag is true.")]
QcFail = Annotated[Names, _many("--qc-fail", "FLAG", "The flag is false.")]
QcNotPass = Annotated[Names, _many("--qc-not-pass", "FLAG", "The flag is false or missing.")]
QcNotFail = Annotated[Names, _many("--qc-not-fail", "FLAG", "The flag is true or missing.")]


def query(
    context: typer.Context,
    keywords: Keywords,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a .csv or .parquet file.")] = None,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV, not a table.")] = False,
    start: Start = None,
    end: End = None,
    objects: Objects = None,
    object_contains: ObjectContains = None,
    sources: Sources = None,
    not_junk: NotJunk = False,
    qc_pass: QcPass = None,
    qc_fail: QcFail = None,
    qc_not_pass: QcNotPass = None,
    qc_not_fail: QcNotFail = None,
) -> None:
    """Print or save keywords of the observations that pass every filter."""
    from consdb_pipelines.kpf import text_output
    from consdb_pipelines.kpf.selection import Selection

    kind = _kind_of(out, "csv", "parquet") if out else None
    with postgres.connect(settings.database()) as connection:
        selection = Selection(connection, _split(keywords), _filters(context))
        if not out:
            (text_output.write_csv if csv else text_output.write_table)(selection, sys.stdout)
            return
        with replacing(out) as unfinished:
            if kind == "csv":
                with unfinished.open("w", encoding="utf-8", newline="") as output:
                    text_output.write_csv(selection, output)
            else:
                from consdb_pipelines.kpf.queries import write_parquet

                write_parquet(selection, unfinished)


def plot(
    context: typer.Context,
    keywords: Keywords,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .png, .pdf or .svg file.")] = Path("tsdb.png"),
    start: Start = None,
    end: End = None,
    objects: Objects = None,
    object_contains: ObjectContains = None,
    sources: Sources = None,
    not_junk: NotJunk = False,
    qc_pass: QcPass = None,
    qc_fail: QcFail = None,
    qc_not_pass: QcNotPass = None,
    qc_not_fail: QcNotFail = None,
) -> None:
    """Draw keywords against time, in one panel for each unit."""
    from consdb_pipelines.kpf.plotting import draw

    kind = _kind_of(out, "png", "pdf", "svg")
    with postgres.connect(settings.database()) as connection:
        figure = draw(connection, _split(keywords), _filters(context))
    if not figure:
        raise CannotRunError("there is nothing to draw: no observation that passes the filters has a value")
    with replacing(out) as unfinished:
        figure.savefig(unfinished, format=kind, dpi=130)
    print(out)


def keywords(
    search: Annotated[str, typer.Argument(metavar="[TEXT]", help="Only the lines that hold this.")] = "",
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the whole page of the manual.")] = False,
) -> None:
    """List the catalogue: each keyword's table, type, unit and meaning."""
    from consdb_pipelines.kpf.keyword_pages import keyword_lines, manual_page

    found = manual_page() if markdown else "\n".join(keyword_lines(search))
    print(found or f"No keyword has {search!r} in its name, table, unit or meaning.")


def _filters(context: typer.Context) -> "Filters":
    from consdb_pipelines.kpf.selection import Filters

    given = {name: context.params[name] for name in Filters.__dataclass_fields__}
    given |= {name: _split(given[name] or ()) for name in given if name.startswith(("qc_", "sources"))}
    return Filters(**given)


def _split(names: list[str] | tuple[()]) -> list[str]:
    return [name for several in names for name in several.split(",") if name.strip()]


def _kind_of(path: Path, *kinds: str) -> str:
    if (kind := path.suffix.lower().removeprefix(".")) not in kinds:
        raise UsageError(f"--out must end in {' or '.join(f'.{kind}' for kind in kinds)}")
    if not path.parent.is_dir():
        raise UsageError(f"--out is in {path.parent}, which is not a folder")
    return kind
