"""A cluster's API servers and nodes."""

import os
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

import httpx
from harness import (
    BUILD,
    ENVIRONMENT,
    PATIENCE,
    SANITIZER_REPORT,
    Server,
    airlock,
    cgroups_matching,
    children_of,
    eventually,
    is_running,
    kill_all,
)
from outside import ELIGIBLE, RESOLVER
from parts import Part

from client import Api, expect

NODES = "/admin/api/v1/nodes"
NOBODY = 65534
AS_NOBODY = ("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups")


@cache
def nobody_can_run_it():
    return subprocess.run([*AS_NOBODY, "test", "-x", BUILD / "airlock"]).returncode == 0


class Member(Part):
    """`flags` are those that it was last started with, besides the usual."""

    wrapper, build = (), BUILD

    def __init__(self, cluster, name, host):
        super().__init__(name, host, cluster.folder / name)
        self.cluster, self.flags, self.peer_port = cluster, (), next(host.ports)
        self.url = f"http://{host.address}:{self.port}"
        self.peer_address = f"{host.address}:{self.peer_port}"

    def member_flags(self, role):
        cluster = self.cluster
        return [
            *("--role", role, "--name", self.name, "--lease", str(cluster.lease)),
            *("--database", cluster.database.url, "--blobs", cluster.blobs.url),
            *("--peer-listen", self.peer_address, "--join-token", cluster.folder / "join.token"),
        ]

    def launch(self, *flags):
        self.flags = flags
        argv = [*self.wrapper, self.build / "airlock", *self.command(*flags)]
        self.spawn(argv, {**ENVIRONMENT, **self.cluster.site.s3.env})

    def is_ready(self):
        return "ready at" in self.log()

    def refusal(self, *flags):
        """What it says when it will not start with these flags."""
        with self.host.namespace.entered():
            result = airlock(*self.command(*flags), env=self.cluster.site.s3.env)
        assert result.returncode > 0
        return result.stderr.decode()

    def status(self, path):
        """Of a request with no key."""
        return httpx.get(self.url + path, timeout=60 * PATIENCE, trust_env=False).status_code

    def check_log(self):
        assert not SANITIZER_REPORT.search(self.log()), f"{self.name}:\n{self.log()}"

    def stop(self):
        super().stop()
        self.check_log()

    def kill(self):
        super().kill()
        self.check_log()


class ApiServer(Member):
    """Its `api`, and the handles made from that, stay good across a restart."""

    cli, spawn_cli = Server.cli, Server.spawn_cli

    def __init__(self, cluster, name, host):
        super().__init__(cluster, name, host)
        self.api, self.token = None, cluster.admin_key
        self.client_env = {"AIRLOCK_URL": self.url, "AIRLOCK_TOKEN": self.token}
        self.wrapper = AS_NOBODY if nobody_can_run_it() else ()

    def command(self, *flags):
        keys = self.cluster.folder
        return [
            *("serve", *self.member_flags("api"), "--listen", f"{self.host.wildcard}:{self.port}"),
            *("--master-key", keys / "master.key", "--admin-key", keys / "admin.key"),
            *("--allow-private", ELIGIBLE, "--dns", RESOLVER),
            *(("--upstream-ca", keys / "roots.pem") if self.cluster.site.outside else ()),
            *flags,
        ]

    def await_ready(self):
        super().await_ready()
        if self.api:
            self.api.close()
            self.api.reopen()
        else:
            self.api = Api(self.url, self.token, 60 * PATIENCE)
        return self


class Node(Member):
    """`machine` is the one-machine server of its data folder, which is not started."""

    def __init__(self, cluster, name, host):
        super().__init__(cluster, name, host)
        self.machine = Server(self.folder)
        self.machine.log_file = self.folder / "log-alone"
        self.data, self.state = self.machine.data, self.machine.state

    def machine_flags(self):
        outside = self.cluster.site.outside
        return [
            *("--listen", f"{self.host.address}:{self.port}", "--allow-emulation"),
            *(outside.flags if outside else ("--allow-private", ELIGIBLE)),
        ]

    def command(self, *flags):
        return self.machine.command(*self.machine_flags(), *self.member_flags("node"), *flags)

    def await_ready(self):
        super().await_ready()
        self.machine.mount_loop_file()
        return self

    def start_alone(self):
        with self.host.namespace.entered():
            return self.machine.start(*self.machine_flags())

    def item(self):
        """Its entry in the list of nodes."""
        return self.cluster.listed()[self.name]

    @property
    def id(self):
        return self.item()["id"]

    def await_state(self, state):
        eventually(lambda: self.cluster.listed().get(self.name, {}).get("state") == state, 60)

    def await_report(self):
        """Until the cluster has heard of all that is so now: one report may be under way."""
        seen = set()
        eventually(lambda: seen.add(self.item()["seen_at"]) or len(seen) > 2, 60)

    def drain(self):
        return expect(self.cluster.api.post(f"{NODES}/{self.id}:drain"), 200)

    def undrain(self):
        return expect(self.cluster.api.post(f"{NODES}/{self.id}:undrain"), 200)

    def claim(self):
        """The link that makes a range of users and a cgroup its own. Once a node has stopped with
        no cell, there is none, and the range may be another server's."""
        for link in Path("/run/airlock").glob("*"):
            with suppress(OSError):
                if link.readlink() == self.data.resolve():
                    return link
        return None

    def cgroups(self, pattern="*/"):
        claim = self.claim()
        return cgroups_matching(f"airlock-{claim.name}/{pattern}") if claim else []

    def pids_in_cells(self, pattern="*/"):
        pids = set()
        for cgroup in self.cgroups(pattern):
            with suppress(OSError):
                pids.update(map(int, (cgroup / "cgroup.procs").read_text().split()))
        return pids

    def runs(self, box):
        return bool(self.pids_in_cells(f"{box.id}.*"))

    def holds(self, box):
        return (self.state / "machines" / box.id).exists()

    def kill(self):
        """Only the daemon. Its launcher ends by itself, and its cells run on."""
        launchers = children_of(self.process.pid)[:1]
        self.process.kill()
        self.process.wait()
        self.process = None
        eventually(lambda: not any(map(is_running, launchers)))
        self.check_log()

    def cut_power(self):
        """The daemon and every cell. What they wrote is kept, whether it was synced or not."""
        if self.process:
            self.kill()
        kill_all(self.pids_in_cells())

    def close(self):
        """Leaves nothing on the host, whatever state the cluster is in."""
        try:
            if self.machine.process:
                self.machine.stop()
            super().close()
        finally:
            self.cut_power()
            self.machine.unmount_loop_file()
            for cgroup in (*self.cgroups(), *self.cgroups("")):
                eventually(lambda cgroup=cgroup: removed(cgroup))
            if claim := self.claim():
                claim.unlink()


def removed(cgroup):
    """It is busy until its last process has been reaped."""
    with suppress(OSError):
        os.rmdir(cgroup)
    return not cgroup.exists()
