"""Machines that run pods. Each is a kubelet and containerd, in namespaces and cgroups of their own
(see `run-kubelet`)."""

import json
import os
import uuid
from pathlib import Path

from harness import ROOT, eventually, tool
from images import Layout, base_layer
from kubernetes import PROGRAMS
from members import removed
from parts import Part
from peers import BUILT

CGROUPS, RUNTIME = Path("/sys/fs/cgroup"), BUILT / "containerd/usr"
IMAGE = {"repository": "localhost/airlock", "tag": "test", "pullPolicy": "Never"}

CONTAINERD = """
version = 2
debug = {{ level = "warn" }}
[plugins."io.containerd.internal.v1.opt"]
path = "/var/lib/containerd-opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:test"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {{ bin_dir = "{plugins}", conf_dir = "{networks}" }}
"""

KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "oomScoreAdj": 0,
    "makeIPTablesUtilChains": False,
    "failSwapOn": False,
    "resolvConf": "",
    "volumePluginDir": "/var/lib/kubelet/volume-plugins",
    "evictionHard": {"nodefs.available": "0%"},
    "imageGCHighThresholdPercent": 100,
}


def why_no_kubelet():
    if not (CGROUPS / "memory/cgroup.procs").exists():
        return "a kubelet is kept apart from the machine only where cgroups are of version 1"
    return None


def own_cgroups():
    """The caller's, in each hierarchy of version 1."""
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        hierarchy = CGROUPS / controllers.removeprefix("name=")
        if controllers and hierarchy.exists():
            yield hierarchy.resolve() / path.lstrip("/")


class Machine(Part):
    def __init__(self, kubernetes, name):
        super().__init__(name, kubernetes.site.lan.host(), kubernetes.folder / name)
        self.kubernetes, self.cgroups = kubernetes, []
        self.subnet = f"10.78.{self.host.address.rpartition('.')[2]}.0/24"

    def route_pods(self):
        """Every host that the network has by now reaches them."""
        lan = self.kubernetes.site.lan
        for namespace in (lan.home, *(host.namespace for host in lan.hosts)):
            if namespace is not self.host.namespace:
                namespace.ip(f"route add {self.subnet} via {self.host.address}")

    def write_settings(self):
        addresses = {"type": "host-local", "subnet": self.subnet, "routes": [{"dst": "10.0.0.0/8"}]}
        plugin = {"type": "bridge", "isGateway": True, "ipam": addresses}
        networks = self.folder / "networks"
        networks.mkdir()
        (networks / "pods.conflist").write_text(
            json.dumps({"cniVersion": "1.0.0", "name": "pods", "plugins": [plugin]})
        )
        (self.folder / "containerd.toml").write_text(
            CONTAINERD.format(plugins=RUNTIME / "lib/cni", networks=networks)
        )
        (self.folder / "kubelet.json").write_text(json.dumps(KUBELET))

    def offer_images(self):
        image = ROOT / "build/container.tar"
        assert image.exists(), "there is no container image: run `make build/container.tar`"
        (self.folder / "airlock.tar").symlink_to(image)
        pause = Layout(self.folder / "pause").image(base_layer(), Cmd=["/bin/sleep", "1d"])
        tool(
            "skopeo", "copy", pause, f"docker-archive:{self.folder}/pause.tar:localhost/pause:test"
        )

    def make_cgroups(self):
        name = f"kubelet-{uuid.uuid4().hex[:12]}"
        for parent in own_cgroups():
            (parent / name).mkdir()
            self.cgroups.append(parent / name)
            for setting in ("cpuset.cpus", "cpuset.mems"):
                if (parent / setting).exists():
                    (parent / name / setting).write_text((parent / setting).read_text())

    def launch(self):
        self.route_pods()
        self.write_settings()
        self.offer_images()
        self.make_cgroups()
        self.spawn(
            [
                *(Path(__file__).with_name("run-kubelet"), self.folder, *self.cgroups, "--"),
                *(f"--kubeconfig={self.kubernetes.config}", f"--hostname-override={self.name}"),
                f"--node-ip={self.host.address}",
            ],
            {"PATH": f"{RUNTIME}/bin:{RUNTIME}/sbin:{PROGRAMS}:/usr/sbin:/usr/bin:/sbin:/bin"},
        )

    def is_ready(self):
        return "Successfully registered node" in self.log()

    def pids_in_cell(self, box):
        lists = (
            path
            for cgroup in self.cgroups
            for path in cgroup.glob(f"**/airlock-*/{box.id}.*/cgroup.procs")
        )
        return {int(pid) for path in lists for pid in path.read_text().split()}

    def log(self, start=None):
        """With what its pods have written, which matters more."""
        pods = sorted(self.folder.glob("var/log/pods/*/*/*.log"))
        return super().log(start) + "".join(f"{path}:\n{path.read_text()}" for path in pods)

    def close(self):
        """The end of its first process ends all the others, and their mounts."""
        if self.process:
            self.kill()
        for top in self.cgroups:
            for cgroup, _, _ in os.walk(top, topdown=False):
                eventually(lambda cgroup=cgroup: removed(Path(cgroup)))
