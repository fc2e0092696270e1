"""One domain as a code location, on an instance with Dagster's default storage, launcher and executor."""

import re

from consdb_pipelines_tests.support.command import events, wait_for
from deploy.checks import site
from deploy.checks.containers import Machine
from deploy.checks.site import DEPLOY, FIRST_NIGHT, WRITER


def test_the_manuals_workspace_entry_runs_a_night(server, tmp_path):
    site.write_nights(tmp_path, 1, 0)
    variables = site.set_up(server, "site", tmp_path)[1] | site.logins(WRITER)
    variables["DAGSTER_COMPUTE_LOG_TAIL_WAIT_AFTER_FINISH"] = "2"
    [workspace] = re.findall(
        r"```yaml\n(load_from:.*?)```", (DEPLOY.parent / "docs/deploying.md").read_text(), re.S
    )
    with Machine(tmp_path, {}) as machine:
        (machine.home("site") / "workspace.yaml").write_text(workspace)
        (machine.home("site") / "dagster.yaml").write_text("telemetry: {enabled: false}")
        # Two processes that both find no storage would both create it.
        assert machine.run("site", ["dagster", "instance", "info"], variables).returncode == 0
        machine.start("site", ["dagster-daemon", "run"], variables)
        tags = f'{{"dagster/partition": "{FIRST_NIGHT}"}}'
        launch = machine.run(
            "site", ["dagster", "job", "launch", "--job", "consdb_night", "--tags", tags], variables
        )
        assert launch.returncode == 0, launch.stderr
        wait_for(lambda: "RUN_SUCCESS" in machine.log("site").read_text(), 300)
        assert sorted(line.split()[0] for line in events(machine.log("site").read_text())) == [
            "ERROR",
            "INFO",
        ]
