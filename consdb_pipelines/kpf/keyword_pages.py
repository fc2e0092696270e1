"""The catalogue for people: each keyword with its meaning, for a terminal or for the manual."""

from collections.abc import Iterator

from consdb_pipelines.kpf import catalogue, schema

_INTRODUCTION = """\
# TSDB keywords

`consdb-pipelines tsdb keywords --markdown` writes this page from the
[catalogue](tsdb-database.md#adding-a-keyword), and `tsdb keywords TEXT` searches it by full name or meaning.

Every table also has `ObsID`, its primary key. Braces make a family: `RN{RED,GREEN}{1..2}` is four
keywords. A `*` after the type marks an index. A QC flag is true when its test passed.
"""


def keyword_lines(search: str = "") -> Iterator[str]:
    """Those that hold the text anywhere, in any case."""
    for spec in catalogue.tables():
        for keyword in spec.keywords:
            kind = f"{keyword.datatype} [{keyword.unit}]" if keyword.unit else keyword.datatype
            line = f"{keyword.name:<20} {spec.name:<16} {kind:<16} {keyword.description}"
            if search.lower() in line.lower():
                yield line


def manual_page() -> str:
    lines = [_INTRODUCTION]
    for spec in catalogue.tables():
        lines += [f"## {spec.name}", "", f"{schema.source_label(spec)}: {len(spec.keywords)} keywords.", ""]
        lines += ["| Keyword | Type | Unit | Meaning |", "|---|---|---|---|"]
        for family in spec.families:
            kind = family.datatype + "*" * family.indexed
            lines.append(f"| `{family.name}` | `{kind}` | {family.unit} | {family.description} |")
        lines.append("")
    return "\n".join(lines).rstrip()
