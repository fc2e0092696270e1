"""Expectations as plain data, so that writing a suite does not import the library."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from consdb_pipelines.quality.checks import Check, Finding


class SuiteError(Exception):
    """The library refuses a suite as a whole."""


@dataclass(frozen=True)
class Expectation:
    check: Check
    problem: str  # what is wrong with a row that fails it
    type: str
    kwargs: Mapping[str, Any]
    # The column whose values are shown as examples.
    shown: str | None = None
    # For a frame whose rows each sum up many: the findings of the rows that fail.
    itemise: Callable[[pd.DataFrame], Iterable[Finding]] | None = None


def between(check: Check, column: str, low: object, high: object, problem: str) -> Expectation:
    """NULL and NaN pass."""
    kwargs = {"column": column, "min_value": low, "max_value": high}
    return Expectation(check, problem, "expect_column_values_to_be_between", kwargs, column)


def among(
    check: Check, column: str, values: list[Any], problem: str, shown: str | None = None
) -> Expectation:
    """NULL passes."""
    kwargs = {"column": column, "value_set": values}
    return Expectation(check, problem, "expect_column_values_to_be_in_set", kwargs, shown)


def present(check: Check, column: str, problem: str) -> Expectation:
    return Expectation(check, problem, "expect_column_values_to_not_be_null", {"column": column})


def absent(check: Check, column: str, problem: str) -> Expectation:
    return Expectation(check, problem, "expect_column_values_to_be_null", {"column": column}, column)
