import re

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from consdb_pipelines.quality.keys import name_rows


def expand(ranges):
    ends = ([int(end) for end in part.split("-")] for part in ranges.split(","))
    return [number for part in ends for number in range(part[0], part[-1] + 1)]


@given(st.lists(st.tuples(st.integers(1, 8), st.integers(0, 5)), min_size=1, unique=True))
def test_the_text_names_exactly_the_rows(rows):
    text = name_rows(pd.DataFrame(rows, columns=["seq_num", "detector"]), len(rows))
    named = [
        (seq_num, detector)
        for seq_nums, detectors in re.findall(r"seq_num ([\d,-]+) detector ([\d,-]+)", text)
        for seq_num in expand(seq_nums)
        for detector in expand(detectors)
    ]
    assert sorted(named) == sorted(rows)


def test_ids_stay_exact_beside_a_float_and_the_rest_are_counted():
    keys = pd.DataFrame({"id": pd.array(range(2**60 + 1, 2**60 + 13), "Int64"), "start": 1.5})
    text = name_rows(keys, 40)
    assert text.startswith(f"id/start {2**60 + 1}/1.5, {2**60 + 2}/1.5")
    assert text.endswith(f"{2**60 + 10}/1.5 and 30 more")
