"""The chart and the container image, on two machines that run pods."""

import os
import secrets
import signal
import ssl
import subprocess
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
from clusters import start_together
from durable import delete_all, mark, marks, revive
from harness import ACCEL, BUILD, ENVIRONMENT, PATIENCE, eventually, is_running, status_of, tool
from kubelets import IMAGE, Machine, why_no_kubelet
from kubernetes import CHART, PROGRAMS, Kubernetes
from members import NOBODY, NODES
from peers import listens
from scenes import throughout

from client import Api, expect

pytestmark = [
    pytest.mark.skipif(why_no_kubelet() is not None, reason=str(why_no_kubelet())),
    pytest.mark.timeout(900 * PATIENCE),
]

KUBELETS_SETTINGS = [
    "vm/overcommit_memory",
    "vm/panic_on_oom",
    "kernel/panic",
    "kernel/panic_on_oops",
]


class Release(ExitStack):
    def __init__(self, kubernetes, machines):
        super().__init__()
        self.kubernetes, self.kubectl, self.machines = kubernetes, kubernetes.kubectl, machines
        self.site, self.key = kubernetes.site, f"e2b_{secrets.token_hex(32)}"
        self.values = {
            "image": IMAGE,
            "blobs": self.site.s3.fresh().url,
            "leaseSeconds": 30,
            "allowPrivate": [self.site.s3.host.address],
            "networkPolicy": {"enabled": True},
            "node": {
                "allowEmulation": ACCEL == "tcg",
                "extraArgs": [f"--accel={ACCEL}"],
                "pool": 0,
                "minReadySeconds": 10,
                "resources": {"requests": {"cpu": "200m"}},
            },
        }

    def install(self):
        keys = {
            "database": self.site.postgres.fresh().url,
            "s3-key-id": self.site.s3.key_id,
            "s3-secret": self.site.s3.secret,
            "join-token": secrets.token_hex(32),
            "master-key": secrets.token_hex(32),
            "admin-key": self.key,
        }
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "airlock"}}
        self.kubectl("create", "--filename=-", input={**secret, "stringData": keys})
        self.upgrade()
        return self.settle()

    def upgrade(self, *flags):
        self.kubernetes.helm("upgrade", "--install", "airlock", CHART, *flags, values=self.values)

    def await_rollout(self, *workloads):
        for workload in workloads or ("deployment/airlock-api", "daemonset/airlock-node"):
            self.kubectl("rollout", "status", workload, f"--timeout={300 * PATIENCE}s")

    def settle(self):
        self.await_rollout()
        eventually(lambda: len(self.pods("api")) == len(self.addresses()) == 2, 60)
        self.api = Api(f"http://{self.addresses()[0]}", self.key, 120 * PATIENCE)
        self.callback(self.api.close)
        eventually(lambda: [status(pod, "/readyz") for pod in self.pods("node")] == [200] * 2, 180)
        eventually(lambda: [node["state"] for node in self.nodes().values()] == ["ready"] * 2, 60)
        return self

    def addresses(self):
        """Those to which the Service leads."""
        selector = "--selector=kubernetes.io/service-name=airlock-api"
        return [
            f"{end['addresses'][0]}:{part['ports'][0]['port']}"
            for part in self.kubernetes.get("endpointslices", selector)["items"]
            for end in part["endpoints"] or []
            if end["conditions"]["ready"]
        ]

    def pods(self, role):
        return self.kubernetes.get("pods", f"--selector=app.kubernetes.io/component={role}")[
            "items"
        ]

    def pod_on(self, machine):
        [pod] = [pod for pod in self.pods("node") if pod["spec"]["nodeName"] == machine.name]
        return pod

    def nodes(self):
        return {item["name"]: item for item in expect(self.api.get(NODES), 200)["data"]}

    def running(self, box):
        """The machines on which it has a cell."""
        return [machine for machine in self.machines if machine.pids_in_cell(box)]

    def airlock(self, *arguments, **options):
        """The image's own client, in an API server's pod."""
        script = 'AIRLOCK_TOKEN=$(cat /etc/airlock/keys/adminKey) exec airlock "$@"'
        shell = ["env", "AIRLOCK_URL=http://127.0.0.1:8080", "sh", "-c", script, "sh"]
        return self.kubectl(
            "exec", "-i", "deployment/airlock-api", "--", *shell, *arguments, **options
        )


def name_of(pod):
    return pod["metadata"]["name"]


def status(pod, path):
    try:
        return httpx.get(f"http://{pod['status']['podIP']}:8080{path}", trust_env=False).status_code
    except httpx.TransportError:
        return None


def is_ready(pod):
    conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", [])}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]


def parent_of(pid):
    return int(status_of(pid)["PPid"][0])


def hosts_settings():
    return [Path("/proc/sys", name).read_text() for name in KUBELETS_SETTINGS]


@pytest.fixture(scope="module")
def installed(site):
    before = hosts_settings()
    with Kubernetes(site) as kubernetes:
        machines = [kubernetes.adopt(Machine(kubernetes, f"machine-{n}")) for n in (1, 2)]
        kubernetes.start()
        start_together(machines)
        kubernetes.kubectl("wait", "nodes", "--all", "--for=condition=Ready", "--timeout=120s")
        with Release(kubernetes, machines) as release:
            yield release.install()
    assert hosts_settings() == before


@pytest.fixture
def release(installed):
    yield installed
    installed.upgrade()
    delete_all(installed.settle().api)


def test_a_first_sandbox_runs_a_command(release):
    assert release.airlock("run", "--", "python3", "-c", "print(6 * 7)") == "42\n"
    assert set(release.nodes()) == {machine.name for machine in release.machines}
    assert {pod["spec"]["nodeName"] for pod in release.pods("api")} == set(release.nodes())
    process = release.kubectl("exec", "deployment/airlock-api", "--", "cat", "/proc/1/status")
    assert f"Uid:\t{NOBODY}\t" in process
    assert "CapBnd:\t0000000000000000" in process


def test_helms_notes_lead_to_a_sandbox(release):
    notes = release.kubernetes.helm("get", "notes", "airlock").splitlines()
    forward, *rest = [line for line in notes if line.startswith("  ")]
    env = {**ENVIRONMENT, **release.kubernetes.env, "PATH": f"{PROGRAMS}:{BUILD}:/usr/bin:/bin"}
    with subprocess.Popen(forward.removesuffix("&").split(), env=env) as forwarder:
        try:
            eventually(lambda: listens(release.site.lan.home, "127.0.0.1", 8080))
            printed = tool("sh", "-ec", "\n".join(rest), env=env, stdin=subprocess.DEVNULL).decode()
        finally:
            forwarder.kill()
    assert "machine-2" in printed
    assert "GNU/Linux" in printed


def test_a_sandbox_reaches_what_it_is_allowed(release):
    s3 = release.site.s3
    fetch = ["curl", "-so", "/dev/null", "-w", "%{http_code}", f"{s3.url}/minio/health/live"]
    assert release.airlock("run", "--allow", s3.authority, "--", *fetch) == "200"


def test_an_image_becomes_a_template(release):
    with (release.machines[0].folder / "pause.tar").open("rb") as image:
        release.airlock("template", "import", "-", "small", stdin=image)
    assert "busybox" in release.airlock("run", "--template", "small", "--", "ls", "/bin")


def test_deleting_a_nodes_pod_moves_its_sandbox(release):
    box, before = mark(release.api.create(), 1), release.nodes()
    [home] = release.running(box)
    release.kubectl("delete", "pod", name_of(release.pod_on(home)))
    eventually(lambda: box.state() == "running" and release.running(box), 120)
    assert home not in release.running(box)
    assert marks(box) == (1, 1)
    assert release.settle().nodes()[home.name]["id"] == before[home.name]["id"]


def test_an_update_takes_one_node_at_a_time_and_loses_no_process(release):
    box, old = mark(release.api.create(), 1), set(map(name_of, release.pods("node")))

    def is_done():
        ready = {name_of(pod) for pod in release.pods("node") if is_ready(pod)}
        assert ready
        return len(ready - old) == 2

    release.upgrade("--set=node.maxMemory=8G")
    eventually(is_done, 300)
    eventually(lambda: box.state() == "running", 120)
    assert marks(box) == (1, 1)


@pytest.mark.skipif(ACCEL != "tcg", reason="the nodes do not emulate")
def test_a_node_that_may_not_emulate_stops_the_update(release):
    def last_words():
        states = [
            each
            for pod in release.pods("node")
            for each in pod["status"].get("containerStatuses", [])
        ]
        return "".join(
            each["lastState"].get("terminated", {}).get("message", "") for each in states
        )

    old = set(map(name_of, release.pods("node")))
    release.upgrade("--set=node.allowEmulation=false")
    eventually(lambda: "--allow-emulation" in last_words(), 120)
    throughout(15, lambda: old & {name_of(pod) for pod in release.pods("node") if is_ready(pod)})


def test_a_process_outlasts_the_release(release):
    box = mark(release.api.create(), 1)
    release.kubernetes.helm("uninstall", "airlock")
    eventually(lambda: not release.kubernetes.get("pods")["items"], 120)
    assert not release.running(box)
    release.upgrade()
    box = release.settle().api.sandbox(box.id)
    eventually(lambda: box.state() == "running", 120)
    assert marks(box) == (1, 1)


def test_a_killed_container_takes_its_cells_along_and_leaves_their_disks(release):
    box = mark(release.api.create(), 1)
    [home] = release.running(box)
    cell = home.pids_in_cell(box)
    [launcher] = {parent_of(pid) for pid in cell if status_of(pid)["Uid"][0] != "0"}
    os.kill(parent_of(launcher), signal.SIGKILL)
    eventually(lambda: not any(map(is_running, cell)))
    eventually(lambda: box.state() == "stopped", 120)
    release.settle()
    assert marks(revive(box)) == (1, None)


def test_full_nodes_hold_up_neither_an_update_nor_the_service(release):
    release.upgrade("--set=node.maxMemory=100M")
    release.await_rollout()
    eventually(lambda: release.api.get("/v1/system").json()["ready"], 120)
    assert release.api.post("/v1/sandboxes").status_code == 400  # larger than any node
    assert {status(pod, "/readyz") for pod in release.pods("node")} == {503}
    throughout(20, lambda: len(release.addresses()) == 2)


def test_a_node_that_waits_to_join_is_left_to_wait(release):
    home = release.machines[0]
    release.kubectl("scale", "deployment/airlock-api", "--replicas=0")
    eventually(lambda: not release.pods("api"), 60)
    release.kubectl("delete", "pod", name_of(release.pod_on(home)))
    eventually(lambda: sum(map(is_ready, release.pods("node"))) == 2, 120)
    assert status(release.pod_on(home), "/readyz") == 503
    release.kubectl("scale", "deployment/airlock-api", "--replicas=2")
    release.settle()
    assert release.pod_on(home)["status"]["containerStatuses"][0]["restartCount"] == 0


def test_only_one_api_server_can_be_evicted(release):
    def evict(pod):
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(pod)}}
        path = f"/api/v1/namespaces/default/pods/{name_of(pod)}/eviction"
        return release.kubernetes.attempt("create", f"--raw={path}", "--filename=-", input=body)

    first, second = release.pods("api")
    names = [machine.name for machine in release.machines]
    release.kubectl("cordon", *names)
    try:
        eventually(lambda: evict(first).returncode == 0)
        assert "disruption budget" in evict(second).stderr
    finally:
        release.kubectl("uncordon", *names)


def test_the_api_serves_a_secrets_certificate(release, outside):
    pem = outside.authority.issue("airlock.test")
    release.kubectl("create", "secret", "tls", "tls", f"--cert={pem}", f"--key={pem}")
    release.upgrade("--set=api.tlsSecret=tls")
    release.await_rollout()
    trust = ssl.create_default_context(cafile=outside.authority.root)
    with httpx.Client(verify=trust, trust_env=False) as http:
        url = f"https://{release.addresses()[0]}/healthz"
        assert http.get(url, extensions={"sni_hostname": "airlock.test"}).status_code == 200
