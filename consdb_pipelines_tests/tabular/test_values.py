import math

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from consdb_pipelines.errors import BadFileError
from consdb_pipelines.tabular.values import convert, convert_column

JUNK = st.text("0123456789+-.,eEnaif x", max_size=6)


def converted(cells, postgres_type, **options):
    result = convert(pa.array(cells, pa.string()), postgres_type, **options)
    return list(zip(result.values.to_pylist(), result.refused.to_pylist(), strict=True))


@given(st.lists(st.floats()), st.booleans())
def test_floats_survive_text_exactly_whatever_their_neighbours(numbers, beside_junk):
    expected = [(None if math.isnan(number) else number, False) for number in numbers]
    assert (
        converted([*map(repr, numbers), *["junk"] * beside_junk], "float8")
        == expected + [(None, True)] * beside_junk
    )


@given(st.lists(st.integers(0, 2**63 - 1) | st.none()))
def test_ids_survive_text_exactly(ids):
    assert converted([None if n is None else str(n) for n in ids], "int8") == [(n, False) for n in ids]


@given(st.lists(JUNK), st.sampled_from(["float8", "int4", "int8"]))
def test_a_cell_means_what_python_reads_and_does_not_depend_on_others(cells, postgres_type):
    together = converted(cells, postgres_type)
    assert together == [converted([cell], postgres_type)[0] for cell in cells]
    assert all(
        value is None or value == float(cell) for cell, (value, _) in zip(cells, together, strict=True)
    )


def test_a_typeset_minus_sign_is_a_minus():
    assert converted(["\N{MINUS SIGN}2.5e\N{MINUS SIGN}1"], "float8") == [(-0.25, False)]


def test_integers_out_of_range_are_refused():
    assert converted(["2147483647", "2147483648", "inf"], "int4") == [
        (2147483647, False),
        (None, True),
        (None, True),
    ]
    assert converted([str(2**63)], "int8") == [(None, True)]


def test_float_ids_are_trusted_only_while_exact():
    result = convert(pa.array([2026051900001.0, 2.0**53, 1.5, math.nan]), "int8")
    assert result.values.to_pylist() == [2026051900001, None, None, None]
    assert result.refused.to_pylist() == [False, True, True, False]


def test_a_column_of_lists_is_refused_by_name():
    with pytest.raises(BadFileError, match=r"column flux holds list<.*not numbers or text"):
        convert_column("flux", pa.array([[1]]), "float8", decimal_commas=False)
