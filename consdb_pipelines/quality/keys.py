"""Naming many rows in few words."""

from collections import defaultdict

import pandas as pd

from consdb_pipelines.consdb.ranges import format_ranges

MAX_NAMED = 10


def name_rows(keys: pd.DataFrame, total: int) -> str:
    """`keys` has the key columns of some of `total` rows."""
    if list(keys) == ["seq_num"]:
        text, named = f"seq_num {format_ranges(keys['seq_num'].tolist())}", len(keys)
    elif list(keys) == ["seq_num", "detector"]:
        text, named = _by_detectors(keys), len(keys)
    else:
        first = keys.sort_values(list(keys)).head(MAX_NAMED)
        rows = ("/".join(map(str, row)) for row in first.itertuples(index=False))
        text, named = f"{'/'.join(keys)} {', '.join(rows)}", len(first)
    return text if named == total else f"{text} and {total - named:,} more"


def _by_detectors(keys: pd.DataFrame) -> str:
    """Exposures with the same detectors go together, so that one bad raft reads as one fault."""
    detectors, alike = defaultdict(list), defaultdict(list)
    for seq_num, detector in zip(keys["seq_num"].tolist(), keys["detector"].tolist(), strict=True):
        detectors[seq_num].append(detector)
    for seq_num in sorted(detectors):
        alike[format_ranges(detectors[seq_num])].append(seq_num)
    return "; ".join(f"seq_num {format_ranges(which)} detector {ranges}" for ranges, which in alike.items())
