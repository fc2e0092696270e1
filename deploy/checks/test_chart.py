"""The chart: rendered, installed on a real API server, and its containers run as processes."""

import base64
import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from consdb_pipelines import postgres
from consdb_pipelines.local import conda, dagster_services, postgres_server
from consdb_pipelines.processes import LOOPBACK
from consdb_pipelines_tests.support.command import events, wait_for
from deploy.checks import cluster as kubernetes
from deploy.checks import site
from deploy.checks.containers import Machine
from deploy.checks.site import DEPLOY, FIRST_NIGHT, READER, WRITER

RELEASE = "pipelines"
EVERYTHING = {
    "watcher": {"enabled": True},
    "ui": {"allowFrom": [{"podSelector": {"matchLabels": {"app": "login-proxy"}}}]},
    "imagePullSecrets": [{"name": "registry"}],
    "settings": {"PPDB_FIRST_DAY_OBS": 20250401, "INSTRUMENTS": "lsstcam;latiss"},
    "files": {"ppdb.yaml": "implementation_type: sql\nschema_name: ppdb\n"},
    "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
    "volumeMounts": [{"name": "data", "mountPath": "/data"}],
}
LAUNCH = """mutation ($tags: [ExecutionTag!]) {
  launchRun(executionParams: {executionMetadata: {tags: $tags}, selector: {
    repositoryLocationName: "consdb_pipelines", repositoryName: "__repository__", jobName: "consdb_night"
  }}) { ... on LaunchRunSuccess { run { id } } ... on PythonError { message } }
}"""
STATUS = "query ($id: ID!) { runOrError(runId: $id) { ... on Run { status } } }"


def helm(action, values, *options):
    program = conda.provide("kubernetes-helm", "4") / "helm"
    command = [program, action, RELEASE, DEPLOY / "chart", "--set=image=consdb-pipelines:1", "--values=-"]
    return subprocess.check_output([*command, *options], input=json.dumps(values), text=True)


def named(rendered, kind):
    objects = [each for each in yaml.safe_load_all(rendered) if each and each["kind"] == kind]
    return {each["metadata"]["name"].removeprefix(f"{RELEASE}-"): each for each in objects}


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["defaults", "everything"])
def test_what_it_renders_fits_kubernetes_schemas(values, tmp_path):
    def is_valid(text):
        (tmp_path / "rendered.yaml").write_text(text)
        validator = Path(sys.executable).with_name("kubernetes-validate")
        return subprocess.run([validator, "--strict", tmp_path / "rendered.yaml"]).returncode == 0

    rendered = helm("template", values)
    assert is_valid(rendered)
    assert not is_valid(rendered.replace("livenessProbe", "livenesProbe"))


def test_the_ui_is_offered_only_to_named_peers():
    closed, opened = helm("template", {}), helm("template", EVERYTHING)
    assert named(closed, "Service").keys() == {"api", "code"}
    assert (
        LOOPBACK
        in named(closed, "Deployment")["webserver"]["spec"]["template"]["spec"]["containers"][0]["command"]
    )
    assert "webserver" in named(opened, "Service")
    assert named(opened, "NetworkPolicy")["webserver"]["spec"]["ingress"] == [
        {"from": EVERYTHING["ui"]["allowFrom"]}
    ]
    assert named(opened, "ConfigMap")["settings"]["data"]["PPDB_FIRST_DAY_OBS"] == "20250401"


class Node:
    """Does for a pod what a kubelet would, from the objects that the API server holds."""

    def __init__(self, cluster, machine):
        self._cluster, self.machine = cluster, machine
        token = cluster.kubectl("create", "token", f"{RELEASE}-launcher").stdout.strip()
        self._launcher = {
            "load_incluster_config": False,
            "kubeconfig_file": str(cluster.kubeconfig("launcher", token)),
        }

    def admit(self, name, pod):
        """Returns its variables."""
        manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": pod}
        self._cluster.kubectl("create", "--filename=-", manifest=manifest)
        [container] = pod["containers"]
        volumes = {volume["name"]: volume for volume in pod["volumes"]}
        for mount in container["volumeMounts"]:
            if file := mount.get("subPath"):
                source = self._cluster.get("configmap", volumes[mount["name"]]["configMap"]["name"])
                content = yaml.safe_load(self.machine.localised(source["data"][file], name))
                if file == "dagster.yaml" and pod["automountServiceAccountToken"]:
                    content["run_launcher"]["config"] |= self._launcher
                Path(self.machine.localised(mount["mountPath"], name)).write_text(yaml.safe_dump(content))
        variables = {}
        for source in container["envFrom"]:
            if secret := source.get("secretRef"):
                encoded = self._cluster.get("secret", secret["name"])["data"]
                variables |= {key: base64.b64decode(value).decode() for key, value in encoded.items()}
            else:
                variables |= self._cluster.get("configmap", source["configMapRef"]["name"])["data"]
        return variables | {
            each["name"]: self.machine.localised(each["value"], name) for each in container.get("env", [])
        }

    def deploy(self, name):
        pod = self._cluster.get("deployment", f"{RELEASE}-{name}")["spec"]["template"]["spec"]
        variables, [container] = self.admit(name, pod), pod["containers"]
        for first in pod.get("initContainers", []):
            done = self.machine.run(name, first["command"], variables)
            assert done.returncode == 0, done.stderr
        if name == "watcher":
            assert self.machine.run(name, container["livenessProbe"]["exec"]["command"], variables).returncode
        self.machine.start(name, container["command"], variables)
        assert container["startupProbe"].get("exec") == container["livenessProbe"].get("exec")
        for probe in filter(None, map(container.get, ("livenessProbe", "readinessProbe"))):
            if request := probe.get("httpGet"):
                url = f"http://{LOOPBACK}:{request['port']}{request['path']}"
                command = ["python", "-c", f"import urllib.request as r; r.urlopen('{url}')"]
            else:
                command = probe["exec"]["command"]
            self.machine.wait_for_probe(name, command, variables)


def test_installed_it_launches_a_run_as_a_job_that_loads_the_night(server, tmp_path):
    site.write_nights(tmp_path, 1, 1)
    database, settings = site.set_up(server, "site", tmp_path)
    storage = dagster_services.storage_url(postgres_server.ensure_database(server, "dagster")).revealed
    history = {"DAGSTER_POSTGRES_URL": storage.replace("postgresql:", "postgresql+psycopg2:")}
    secrets = {"dagster": history, "writer": site.logins(WRITER), "reader": site.logins(READER)}
    with (
        kubernetes.running(tmp_path / "cluster") as cluster,
        Machine(tmp_path / "pods", {f"{RELEASE}-code": LOOPBACK}) as machine,
    ):
        for name, content in secrets.items():
            metadata = {"name": f"consdb-pipelines-{name}"}
            manifest = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": content}
            cluster.kubectl("create", "--filename=-", manifest=manifest)
        helm("install", EVERYTHING | {"settings": settings}, f"--kubeconfig={cluster.admin}")
        node = Node(cluster, machine)
        for name in ("code", "daemon", "webserver", "api", "watcher"):
            node.deploy(name)

        def launch(**tags):
            tags = [
                {"key": key, "value": value}
                for key, value in ({"dagster/partition": str(FIRST_NIGHT)} | tags).items()
            ]
            return machine.graphql(LAUNCH, tags=tags)["run"]["id"]

        def jobs(run_id):
            return cluster.get("jobs", f"--selector=dagster/run-id={run_id}")["items"]

        refused = launch(**{"dagster-k8s/config": json.dumps({"container_config": {"image": "another"}})})
        wait_for(lambda: machine.graphql(STATUS, id=refused) == {"status": "FAILURE"})
        assert not jobs(refused)

        run_id = launch()
        [job] = wait_for(lambda: jobs(run_id))
        pod = job["spec"]["template"]
        assert pod["metadata"]["labels"]["app.kubernetes.io/name"] == "consdb-pipelines"
        [container] = pod["spec"]["containers"]
        assert container["resources"]["limits"] == {"memory": "8Gi"}
        assert server.password.revealed not in json.dumps(job)
        done = machine.run("run", container["args"], node.admit("run", pod["spec"]))
        assert machine.graphql(STATUS, id=run_id) == {"status": "SUCCESS"}, done.stderr
        assert sorted(line.split()[0] for line in events(done.stderr)) == ["ERROR", "INFO"]
        with postgres.connect(database) as connection:
            assert connection.execute("TABLE cdb_lsstcam.exposure").rowcount == 4

        # Stopping a run takes more of the Role's verbs.
        larger = {"container_config": {"resources": {"limits": {"memory": "16Gi"}}}}
        stopped = launch(**{"dagster-k8s/config": json.dumps(larger)})
        [job] = wait_for(lambda: jobs(stopped))
        pod = job["spec"]["template"]["spec"]
        assert pod["containers"][0]["resources"]["limits"] == {"memory": "16Gi"}
        with postgres.connect(database) as connection, connection.transaction():
            connection.execute("LOCK TABLE cdb_lsstcam.exposure")
            machine.start("stopped", pod["containers"][0]["args"], node.admit("stopped", pod))
            cluster.kubectl("label", "pod", "stopped", f"job-name={job['metadata']['name']}")
            wait_for(lambda: machine.graphql(STATUS, id=stopped) == {"status": "STARTED"})
            terminate = "mutation ($id: String!) { terminateRun(runId: $id) { __typename } }"
            assert machine.graphql(terminate, id=stopped) == {"__typename": "TerminateRunSuccess"}
        # No controller runs here to finish the deletion.
        assert jobs(stopped)[0]["metadata"]["deletionTimestamp"]
        assert not cluster.get("pods", "--selector=job-name")["items"]
        assert "Forbidden" not in machine.log("daemon").read_text()
