"""The one module that imports Great Expectations, which takes seconds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import pandas as pd

from consdb_pipelines.quality.deferred_imports import deferring
from consdb_pipelines.quality.expectations import Expectation, SuiteError
from consdb_pipelines.wording import one_line

# These two take 85 MB, and serve only expectations about distributions.
with deferring("altair", "scipy.stats"):
    import great_expectations as gx
    from great_expectations.data_context.types import base as gx_config
    from great_expectations.exceptions.exceptions import GreatExpectationsError
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration


@dataclass(frozen=True)
class Failure:
    expectation: Expectation
    rows: int = 0
    listed: list[int] = field(default_factory=list)  # labels in the frame
    observed: object = None  # for an expectation about a whole column or table
    error: str | None = None  # why it could not be evaluated


def failures(frame: pd.DataFrame, expectations: Sequence[Expectation], max_listed: int) -> list[Failure]:
    """In the order of the expectations."""
    found, suite = {}, []
    for number, expectation in enumerate(expectations):
        try:
            configuration = ExpectationConfiguration(
                expectation.type, dict(expectation.kwargs), meta={"number": number}
            )
            suite.append(configuration.to_domain_obj())
        except (GreatExpectationsError, ValueError, TypeError) as error:
            found[number] = Failure(expectation, error=one_line(error))
    batch = _frames().get_batch({"dataframe": frame})
    try:
        results = batch.validate(
            gx.ExpectationSuite("night", suite),
            result_format={"result_format": "SUMMARY", "partial_unexpected_count": max_listed},
        )
    except GreatExpectationsError as error:
        raise SuiteError(one_line(error)) from error
    for result in results.results:
        if not result.success:
            number = result.expectation_config.meta["number"]
            found[number] = Failure(
                expectations[number],
                result.result.get("unexpected_count", 0),
                result.result.get("partial_unexpected_index_list", []),
                result.result.get("observed_value"),
                _error(result.exception_info),
            )
    return [found[number] for number in sorted(found)]


def _error(report: dict[str, Any]) -> str | None:
    """The library reports an exception either as such, or under the metric that raised it."""
    reports = [report] if "exception_message" in report else report.values()
    return next((one_line(part["exception_message"]) for part in reports if part["raised_exception"]), None)


@cache
def _frames() -> Any:
    """A context that lives in memory, whatever project or cloud account the environment names."""
    config = gx_config.DataContextConfig(
        analytics_enabled=False,
        progress_bars=gx_config.ProgressBarsConfig(globally=False),
        store_backend_defaults=gx_config.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
    )
    context = gx.get_context(mode="ephemeral", project_config=config)
    asset = context.data_sources.add_pandas("database").add_dataframe_asset("table")
    return asset.add_batch_definition_whole_dataframe("night")
