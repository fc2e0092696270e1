"""A real Kubernetes API server on loopback. It has no nodes, so it runs nothing."""

import json
import secrets
import subprocess
from contextlib import ExitStack, contextmanager

from consdb_pipelines.local import conda
from consdb_pipelines.processes import LOOPBACK, free_port, supervised, wait_until_ready

NAMESPACE = "observatory"


class Cluster:
    def __init__(self, directory, port):
        self._directory, self._port = directory, port
        self._kubectl = conda.provide("kubernetes-client", "1") / "kubectl"
        self.admin_token = secrets.token_hex(16)
        self.admin = self.kubeconfig("admin", self.admin_token)

    def kubeconfig(self, user, token):
        server = {
            "server": f"https://{LOOPBACK}:{self._port}",
            "certificate-authority": str(self._directory / "apiserver.crt"),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "local", "cluster": server}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [
                {"name": user, "context": {"cluster": "local", "user": user, "namespace": NAMESPACE}}
            ],
            "current-context": user,
        }
        (path := self._directory / f"{user}.json").write_text(json.dumps(config))
        return path

    def kubectl(self, *arguments, manifest=None, check=True):
        command = [self._kubectl, "--kubeconfig", self.admin, "--cache-dir", self._directory, *arguments]
        result = subprocess.run(command, input=json.dumps(manifest), capture_output=True, text=True)
        assert not (check and result.returncode), result.stderr
        return result

    def get(self, *what):
        return json.loads(self.kubectl("get", *what, "--output=json").stdout)


@contextmanager
def running(directory):
    """With one namespace, which admits only pods of the `restricted` standard."""
    directory.mkdir()
    port, store, peer = free_port(), *(f"http://{LOOPBACK}:{free_port()}" for _ in range(2))
    cluster, key = Cluster(directory, port), directory / "accounts.key"
    (directory / "tokens").write_text(f"{cluster.admin_token},admin,1,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", key, "2048"], check=True, capture_output=True)
    etcd = [
        conda.provide("etcd", "3") / "etcd",
        *(f"--data-dir={directory / 'etcd'}", "--unsafe-no-fsync", f"--listen-peer-urls={peer}"),
        *(f"--listen-client-urls={store}", f"--advertise-client-urls={store}"),
    ]
    api_server = [
        conda.provide("kubernetes-server", "1") / "kube-apiserver",
        *(f"--etcd-servers={store}", f"--cert-dir={directory}", f"--secure-port={port}"),
        *(f"--bind-address={LOOPBACK}", f"--advertise-address={LOOPBACK}", "--endpoint-reconciler-type=none"),
        *("--authorization-mode=RBAC", f"--token-auth-file={directory / 'tokens'}"),
        *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
        f"--service-account-issuer=https://{LOOPBACK}:{port}",
    ]
    with ExitStack() as stack:
        log = stack.enter_context((directory / "log").open("w"))
        for command in (etcd, api_server):
            process = stack.enter_context(supervised(command, stdout=log, stderr=log))
        wait_until_ready(
            process,
            lambda: not cluster.kubectl("get", "--raw=/readyz", check=False).returncode,
            f"the API server did not start: see {log.name}",
        )
        cluster.kubectl("create", "namespace", NAMESPACE)
        cluster.kubectl("label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce=restricted")
        cluster.kubectl("create", "serviceaccount", "default")
        yield cluster
