"""Kubernetes' own control plane, and its clients."""

import json
import secrets
import subprocess
from contextlib import ExitStack

from harness import PATIENCE, ROOT, eventually, tool
from parts import Part
from peers import BUILT

PROGRAMS, CHART = BUILT / "kubernetes/bin", ROOT / "deploy/chart"


def helm(*arguments, values=None, env=None):
    return subprocess.run(
        [PROGRAMS / "helm", *arguments, *(["--values=-"] if values is not None else [])],
        input=json.dumps(values),
        env={"HOME": "/nonexistent", **(env or {})},
        capture_output=True,
        text=True,
        timeout=400 * PATIENCE,
    )


def output(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


class Program(Part):
    """One that has nothing to save, and has started once its log holds `greeting`."""

    def __init__(self, name, host, folder, greeting):
        super().__init__(name, host, folder / name)
        self.greeting = greeting

    def launch(self, *flags):
        self.spawn([PROGRAMS / self.name, *flags], {})

    def is_ready(self):
        return self.greeting in self.log()

    def close(self):
        if self.process:
            self.kill()


class Kubernetes(ExitStack):
    """etcd and kube-apiserver, on a host of the site's network. One token may do anything."""

    def __init__(self, site):
        super().__init__()
        self.site, self.host, self.token = site, site.lan.host(), secrets.token_hex(16)
        self.folder = site.folder / f"kubernetes-{self.host.address}"
        self.folder.mkdir()
        self.config, self.url = self.folder / "kubeconfig", f"https://{self.host.address}:6443"
        self.env = {"KUBECONFIG": str(self.config), "HOME": str(self.folder)}

    def adopt(self, part):
        self.site.parts.append(part)
        self.callback(self.site.parts.remove, part)
        self.callback(part.close)
        return part

    def run(self, name, greeting, *flags):
        self.adopt(Program(name, self.host, self.folder, greeting)).start(*flags)

    def start(self):
        key, tokens = self.folder / "accounts.key", self.folder / "tokens.csv"
        tool("openssl", "genrsa", "-out", key)
        tokens.write_text(f"{self.token},admin,admin,system:masters\n")
        self.run("etcd", "serving insecure client requests", f"--data-dir={self.folder}/etcd/data")
        self.run(
            "kube-apiserver",
            "Serving securely",
            *("--etcd-servers=http://127.0.0.1:2379", f"--advertise-address={self.host.address}"),
            *(f"--cert-dir={self.folder}", f"--token-auth-file={tokens}"),
            *("--authorization-mode=RBAC", "--allow-privileged"),
            *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
            *(f"--service-account-issuer={self.url}", "--service-cluster-ip-range=10.79.0.0/24"),
            "--kubelet-preferred-address-types=InternalIP",
        )
        self.write_config()
        eventually(lambda: self.attempt("get", "--raw=/readyz").returncode == 0, 120)
        for name, greeting in [
            ("kube-controller-manager", "Caches are synced"),
            ("kube-scheduler", "Starting Kubernetes Scheduler"),
        ]:
            self.run(
                name,
                greeting,
                f"--kubeconfig={self.config}",
                "--leader-elect=false",
                "--secure-port=0",
            )
        return self

    def write_config(self):
        cluster = {"server": self.url, "certificate-authority": f"{self.folder}/apiserver.crt"}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
            "current-context": "test",
        }
        self.config.write_text(json.dumps(config))

    def attempt(self, *arguments, input="", stdin=None):
        """`input` is text, or an object to send as JSON."""
        text = input if isinstance(input, str) else json.dumps(input)
        return subprocess.run(
            [PROGRAMS / "kubectl", *arguments],
            input=None if stdin else text,
            stdin=stdin,
            env=self.env,
            capture_output=True,
            text=True,
            timeout=400 * PATIENCE,
        )

    def kubectl(self, *arguments, **options):
        return output(self.attempt(*arguments, **options))

    def get(self, *arguments):
        return json.loads(self.kubectl("get", "--output=json", *arguments))

    def helm(self, *arguments, **options):
        return output(helm(*arguments, env=self.env, **options))

    def namespace(self, name, level):
        """One in which pods must meet this level of Pod Security."""
        self.kubectl("create", "namespace", name)
        self.kubectl("label", "namespace", name, f"pod-security.kubernetes.io/enforce={level}")
        eventually(lambda: self.get("-n", name, "serviceaccounts")["items"], 60)
        return name
