"""Keywords against time."""

from collections.abc import Sequence

import numpy as np
from matplotlib import dates
from matplotlib.figure import Figure

from consdb_pipelines import postgres
from consdb_pipelines.errors import UsageError
from consdb_pipelines.kpf.selection import Column, Filters, Selection

TIME = "DATE-MID"
MAX_KEYWORDS = 40
MAX_PANELS = 8
# Above this, markers are drawn small, and as pixels even in a PDF.
_MANY_POINTS = 5000


def draw(connection: postgres.Connection, keywords: Sequence[str], filters: Filters) -> Figure | None:
    """Keywords with one unit share a panel. None if no observation has a value to draw."""
    selection = Selection(connection, [TIME, *keywords], filters)
    panels = _panels(selection.columns[2:])
    times, series = _fetch(selection)
    if not any(np.isfinite(values[~np.isnat(times)]).any() for values in series.values()):
        return None
    figure = Figure(figsize=(9, 0.8 + 1.9 * len(panels)), layout="constrained")
    all_axes = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    many = len(times) > _MANY_POINTS
    for axes, columns in zip(all_axes, panels, strict=True):
        for column in columns:
            axes.plot(
                times, series[column], ".", markersize=1 if many else 5, label=column.name, rasterized=many
            )
        name, unit = columns[0].name, columns[0].unit
        if len(columns) > 1 or len(name) > 12:
            axes.legend(fontsize="small", loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False)
            name = ""
        axes.set_ylabel(f"{name} [{unit}]".strip() if unit else name, parse_math=False)
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.grid(alpha=0.3)
    axis = all_axes[-1].xaxis
    axis.set_major_formatter(dates.ConciseDateFormatter(axis.get_major_locator()))  # type: ignore[no-untyped-call]
    axis.set_label_text(f"{TIME} (UTC)")
    return figure


def _panels(columns: Sequence[Column]) -> list[list[Column]]:
    if not columns:
        raise UsageError(f"name a keyword to draw against {TIME}")
    panels: dict[str, list[Column]] = {}
    for column in columns:
        if column.datatype not in ("float", "int", "bool"):
            raise UsageError(f"{column.name} is not a number or a flag, so it cannot be drawn")
        panels.setdefault(column.unit or column.name, []).append(column)
    if len(columns) > MAX_KEYWORDS or len(panels) > MAX_PANELS:
        raise UsageError(f"a plot may have {MAX_KEYWORDS} keywords in {MAX_PANELS} units: name fewer")
    return list(panels.values())


def _fetch(selection: Selection) -> tuple[np.ndarray, dict[Column, np.ndarray]]:
    drawn = selection.columns[2:]
    times, values = [np.empty(0, "datetime64[us]")], [np.empty((0, len(drawn)))]
    for page in selection.pages():
        times.append(np.array([row[1] for row in page], "datetime64[us]"))
        values.append(np.array([row[2:] for row in page], float))
    return np.concatenate(times), dict(zip(drawn, np.concatenate(values).T, strict=True))
