"""The alert rules, against what the product really logs and exports."""

import json
import re
import subprocess

import yaml

from consdb_pipelines import day_obs
from consdb_pipelines.overview.metrics import GAUGES, NAMESPACE
from consdb_pipelines_tests.support.command import run
from deploy.checks import site
from deploy.checks.site import DEPLOY, FIRST_NIGHT, WRITER

PARSE_LOGQL = """
import {parser} from "@grafana/lezer-logql";
const strict = parser.configure({strict: true});
console.log(JSON.stringify(JSON.parse(process.argv[1]).map(query => {
  try { return Boolean(strict.parse(query)) } catch { return false }
})));
"""


def expressions(name):
    [group] = yaml.safe_load((DEPLOY / "alerts" / name).read_text())["groups"]
    return {rule["alert"]: rule["expr"] for rule in group["rules"]}


def test_lokis_rules_are_logql(tmp_path):
    packages = ["@grafana/lezer-logql@0.2", "@lezer/lr@1"]
    subprocess.run(["npm", "install", "--ignore-scripts", "--prefix", tmp_path, *packages], check=True)
    queries = list(expressions("loki.yaml").values())
    broken = queries[0].replace("[1h]", "")
    command = ["node", "--input-type=module", "--eval", PARSE_LOGQL, json.dumps([*queries, broken])]
    assert json.loads(subprocess.check_output(command, cwd=tmp_path)) == [True] * len(queries) + [False]


def selected(query, log):
    """The labels of each line that passes the query's filter."""
    [wanted], patterns = re.findall(r'\|= "(.*)"', query), re.findall(r"\| regexp `(.*)`", query)
    lines = [line for line in log.splitlines() if wanted in line]
    return [
        tuple(label for pattern in patterns for label in re.search(pattern, line).groups()) for line in lines
    ]


def test_lokis_filters_pick_their_lines_from_real_output(server, tmp_path):
    site.write_nights(tmp_path, 1, 0)
    settings = site.set_up(server, "site", tmp_path)[1] | site.logins(WRITER)
    night, empty = str(FIRST_NIGHT), str(day_obs.shift(FIRST_NIGHT, 1))
    loading = run("consdb", "ingest", night, **settings).stderr
    log = run("consdb", "check", night, "--through", empty, **settings).stderr
    log += run("consdb", "check", night, **settings | {"DB_PASS": "wrong", "INSTRUMENTS": "latiss"}).stderr
    queries = expressions("loki.yaml")
    assert {name: sorted(selected(query, loading + log)) for name, query in queries.items()} == {
        "ConsDbInconsistent": [("lsstcam", night)],
        "ConsDbNightHasNoData": [("latiss", empty), ("lsstcam", empty)],
        "ConsDbCheckFailed": [("latiss", night)],
        "ConsDbCheckSilent": [()] * 5,
    }


def test_prometheus_rules_read_only_metrics_that_exist():
    used = re.findall(rf"{NAMESPACE}_(\w+)", " ".join(expressions("prometheus.yaml").values()))
    assert used
    assert set(used) <= GAUGES.keys()


# For each alert: a gauge, a value at which all is well, and one at which it is not.
CASES = {
    "PipelinesMetricsMissing": ("configured", "1x200", "1 _x200"),
    "PipelinesDatabaseUnreachable": ("reachable", "1x200", "0x200"),
    "PipelinesNeedAttention": ("needs_attention", "0x200", "1x200"),
    "DagsterDaemonSilent": ("dagster_daemon_heartbeat_age_seconds", "30x200", "Inf " * 200),
    "ConsDbRuleBroken": ("violations", "0x200", "2x200"),
    "ConsDbCheckOverdue": ("last_check_timestamp_seconds", "-75600x200", "-86400x200"),
    "PpdbReplicationBehind": ("replication_lag_seconds", "960x200", "1600x200"),
    "KpfWatcherSilent": ("tsdb_watcher_heartbeat_age_seconds", "5x200", "5+60x200"),
    "KpfQueueStuck": ("tsdb_queue_age_seconds", "40x200", "700x200"),
}


def test_each_prometheus_rule_fires_when_it_should_and_only_then(tmp_path):
    assert CASES.keys() == expressions("prometheus.yaml").keys()
    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": f"{NAMESPACE}_{gauge}", "values": values.strip()}],
            "promql_expr_test": [
                {
                    "expr": f'count(ALERTS{{alertname="{alert}", alertstate="firing"}}) or vector(0)',
                    "eval_time": "3h",
                    "exp_samples": [{"labels": "{}", "value": firing}],
                }
            ],
        }
        for alert, (gauge, *series) in CASES.items()
        for firing, values in enumerate(series)
    ]
    cases = {"rule_files": [str(DEPLOY / "alerts/prometheus.yaml")], "tests": tests}
    (tmp_path / "cases.yaml").write_text(yaml.safe_dump(cases))
    result = subprocess.run(
        ["promtool", "test", "rules", tmp_path / "cases.yaml"], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
