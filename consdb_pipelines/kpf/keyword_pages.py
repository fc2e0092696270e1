"""The catalogue for people: the manual's table of tables, and each keyword with its meaning."""

from collections.abc import Iterator

from consdb_pipelines.kpf import catalogue, schema


def keyword_lines(search: str = "") -> Iterator[str]:
    """Those that hold the text anywhere, in any case."""
    for spec in catalogue.tables():
        for keyword in spec.keywords:
            kind = f"{keyword.datatype} [{keyword.unit}]" if keyword.unit else keyword.datatype
            line = f"{keyword.name:<20} {spec.name:<16} {kind:<16} {keyword.description}"
            if search.lower() in line.lower():
                yield line


def manual_table() -> str:
    lines = ["| Table | Filled from | Keywords | Indexed | Such as |", "|---|---|---|---|---|"]
    for spec in catalogue.tables():
        first, indexed = spec.keywords[0], sum(keyword.indexed for keyword in spec.keywords)
        cells = (f"`{spec.name}`", schema.source_label(spec), len(spec.keywords), indexed)
        lines.append(f"| {' | '.join(map(str, cells))} | `{first.name}`: {first.description} |")
    return "\n".join(lines)
