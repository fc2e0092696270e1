"""One domain's definitions in a deployment that a site already has."""

import dagster as dg
import pytest

from consdb_pipelines.defs import build

DOMAINS = {
    build.consdb_definitions: {"lsstcam", "latiss"},
    build.prompt_products_definitions: {"apdb", "ppdb", "ssp"},
    build.kpf_definitions: {"kpf"},
}


@dg.asset
def site_table():
    pass


def names(defs):
    repository = defs.get_repository_def()
    return {each.name for each in (*repository.get_all_jobs(), *defs.schedules, *defs.sensors)}


@pytest.mark.parametrize("domain", DOMAINS)
def test_a_domain_brings_only_its_own_assets_and_leaves_the_executor_alone(domain):
    site = dg.Definitions(assets=[site_table], executor=dg.multiprocess_executor.configured({}, name="site"))
    merged = dg.Definitions.merge(site, domain())
    dg.Definitions.validate_loadable(merged)
    prefixes = {key.path[0] for key in merged.resolve_asset_graph().get_all_asset_keys()}
    assert (prefixes, merged.executor.name) == (DOMAINS[domain] | {"site_table"}, "site")


def test_the_domains_can_be_merged_and_lack_nothing():
    merged = dg.Definitions.merge(*(domain() for domain in DOMAINS))
    assert names(build.build_definitions()) - names(merged) == {"retry_failed_nights"}
