import subprocess
import sys

import pytest

HEAVY = {"pandas", "astropy", "pyarrow", "numpy", "felis", "rattler", "cassandra", "matplotlib"}
HEAVY |= {"great_expectations"}


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("consdb_pipelines.cli.main", HEAVY | {"dagster", "sqlalchemy", "pydantic", "rich"}),
        ("consdb_pipelines.definitions", HEAVY),
        ("consdb_pipelines.consdb.ingestion", {"dagster", "astropy", "pandas"}),
        ("consdb_pipelines.prompt_products.config", {"dagster"}),
        ("consdb_pipelines.web.server", HEAVY | {"dagster"}),
        ("consdb_pipelines.overview.tsdb_probe", HEAVY | {"dagster"}),
    ],
)
def test_start_up_imports_nothing_slow(module, unwanted):
    script = f"import sys, {module}; print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert module in imported
    assert not imported & unwanted
