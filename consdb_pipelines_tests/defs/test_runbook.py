import re
from pathlib import Path

import dagster as dg

import consdb_pipelines
from consdb_pipelines import postgres
from consdb_pipelines.consdb import problems
from consdb_pipelines.defs.build import build_definitions
from consdb_pipelines.defs.runbook import linked
from consdb_pipelines.kpf import schema
from consdb_pipelines.prompt_products.ppdb.schema import create_ppdb

PACKAGE = Path(consdb_pipelines.__file__).parent
RUNBOOK = (PACKAGE.parent / "docs/runbook.md").read_text()
ENTRIES = dict(re.findall(r"^### (\w+)\n(.*?)(?=^##|\Z)", RUNBOOK, re.MULTILINE | re.DOTALL))


def check_specs():
    return [spec for asset in build_definitions().assets for spec in asset.check_specs]


def test_every_check_and_event_has_an_entry_and_no_entry_is_stale(monkeypatch):
    monkeypatch.setenv("QUALITY_SUITE_ROOT", "suites")
    events = {
        name for path in PACKAGE.rglob("*.py") for name in re.findall(r'"event=(\w+)', path.read_text())
    }
    assert set(ENTRIES) == events | {spec.name for spec in check_specs()}


def test_every_entry_answers_every_question_and_every_inner_link_has_its_heading():
    parts = ("**Means:**", "**Producer:**", "**Remedy:**", "**Owner:**", "```s")
    assert [(name, part) for name, text in ENTRIES.items() for part in parts if part not in text] == []
    headings = {text.lower().replace(" ", "-") for text in re.findall(r"^#+ (.*)", RUNBOOK, re.MULTILINE)}
    assert set(re.findall(r"\]\(#(.*?)\)", RUNBOOK)) <= headings


def test_every_description_names_its_entry():
    endings = {spec.description.rpartition("#")[2] == f"{spec.name}`" for spec in check_specs()}
    assert endings == {True}


def test_with_an_address_for_the_runbook_that_is_a_link(monkeypatch):
    monkeypatch.setenv("CONSDB_RUNBOOK_URL", "http://127.0.0.1/docs/runbook.md")
    [spec] = linked([dg.AssetCheckSpec("matches_apdb", asset="night", description="All is well.")])
    assert spec.description == "All is well. [Runbook](http://127.0.0.1/docs/runbook.md#matches_apdb)"


def test_every_query_runs_and_only_reads(database):
    queries = re.findall(r"```sql\n(.*?)```", RUNBOOK, re.DOTALL)
    with postgres.connect(database) as connection:
        problems.FORMAT.ensure(connection)
        schema.initialise(connection)
        create_ppdb(connection, "ppdb")
        connection.execute(
            "SET search_path = cdb_lsstcam, ppdb, public; SET default_transaction_read_only = on"
        )
        answered = [connection.execute(query.replace(":night", "20260519")).description for query in queries]
    assert answered
    assert all(answered)
