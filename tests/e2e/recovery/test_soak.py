"""Half an hour of the model's calls, amid kills, a full disk and a lack of descriptors."""

import os
import signal
import subprocess
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
from durable import (
    assert_no_orphans,
    cgroups_under,
    delete_all,
    filled,
    listed,
    marks,
    mounted,
    revive,
)
from egress import policy, set_policy
from harness import PATIENCE, ROOT, Server, eventually, status_of, vmm_pid
from model import DECK, Model
from monitoring import samples_of
from outside import restart_gateway

from client import WAIT

SECONDS = int(os.environ.get("AIRLOCK_TEST_SOAK_SECONDS", 1800))
TROUBLES = ["kill_server", "kill_vmm", "kill_gateway", "fill_disk", "use_up_descriptors"]
RISKED = [(":suspend", None), (":fork", {"count": 2}), ("/snapshots", None), (":wake", None)]
SQLITE_KIB_MAX = 5 << 10
# Apart from SQLite's, the heap grows with the last 64 crashed consoles, and with the freed blocks
# that glibc caches for each thread. GLIBC_TUNABLES=glibc.malloc.tcache_count=0 takes those out.
# What is resident also holds freed memory, of which the server keeps up to 16 MiB at hand.
SLACK = {
    "heap KiB": 256,
    "resident KiB": 4 << 10,
    "descriptors": 0,
    "processes": 0,
    "disk KiB": 1 << 10,
}


class ReleaseServer(Server):
    """Under the sanitizers, the server's size says little about its own use of memory."""

    def start(self, *flags):
        return super().start(*flags, build=ROOT / "build")


class Soak(Model):
    deck = (*DECK, *TROUBLES, "fetch", "fetch", "create")

    def __init__(self, server, flags, volume, origin):
        super().__init__(server, seed=1, flags=flags)
        self.volume, self.origin, self.failed_by = volume, origin, Counter()

    def create(self, *_):
        self.add_new()
        self.make_room()

    def running(self, box, model):
        self.verb("start" if model.state == "stopped" else "wake", box, model)

    def fetch(self, box, model):
        self.running(box, model)
        set_policy(box, policy(self.origin.name))
        assert box.sh(f"curl -fsS http://{self.origin.name}/") == "hello"

    def kill_gateway(self, box, model):
        self.fetch(box, model)
        restart_gateway(box.id)
        self.fetch(box, model)

    def kill_vmm(self, box, model):
        self.running(box, model)
        os.kill(vmm_pid(box.id), signal.SIGKILL)
        eventually(lambda: box.state() == "failed")
        box.do("start")
        model.memory = None
        self.read(box, model)

    @contextmanager
    def risking(self, trouble, box, model):
        """Yields a call that may fail. Whatever comes of it, the sandbox keeps all that it had."""
        self.running(box, model)
        box.do(*self.random.choice([[], ["suspend"]]))
        route, body = self.random.choice(RISKED)
        replies = []

        def call(headers=WAIT):
            with suppress(httpx.TransportError):
                replies.append(self.api.post(box.path + route, json=body, headers=headers).json())
            print(route, replies)

        yield call
        box.attempt("wake")  # which waits its turn behind that call
        assert marks(revive(box)) == (model.disk, model.memory)
        successes = list(filter(self.has_succeeded, replies))
        self.failed_by[trouble] += not successes
        self.clear_away(successes, model)

    def has_succeeded(self, reply):
        operation_id = reply.get("operation_id")
        return operation_id and self.api.operation(operation_id)["state"] == "succeeded"

    def clear_away(self, successes, model):
        """What an operation that succeeded has made is whole."""
        for reply in successes:
            made = [self.api.sandbox(each) for each in reply.get("sandbox_ids", [])]
            if "snapshot_id" in reply:
                made.append(self.api.create(snapshot=reply["snapshot_id"]))
            assert {marks(each) for each in made} <= {(model.disk, model.memory)}
        for name in set(self.api.sandbox_ids()) - set(self.boxes):
            self.api.request("DELETE", f"/v1/sandboxes/{name}", headers=WAIT)
        for name in set(listed(self.api, "snapshots")) - set(self.snapshots):
            self.api.request("DELETE", f"/v1/snapshots/{name}")

    def kill_server(self, box, model):
        with self.risking("kill", box, model) as call:
            call(headers={})
            time.sleep(self.random.random() / 2)
            self.server.restart(*self.flags, how=signal.SIGKILL)

    def fill_disk(self, box, model):
        with self.risking("full disk", box, model) as call, filled(self.volume, leaving=0):
            call()

    def use_up_descriptors(self, box, model):
        pid = self.server.process.pid
        user = int(status_of(pid)["Uid"][0])

        def prlimit(*flags):
            """As the server's user, which needs no capability for it."""
            command = ["prlimit", f"--pid={pid}", *flags]
            return subprocess.check_output(command, user=user, group=user, text=True).strip()

        with self.risking("no descriptors", box, model) as call:
            usual = prlimit("--nofile", "--output=SOFT", "--noheadings")
            prlimit(f"--nofile={len(os.listdir(f'/proc/{pid}/fd')) + self.random.randrange(6)}:")
            try:
                call()
            finally:
                prlimit(f"--nofile={usual}:")

    def play_until(self, deadline):
        """Then deletes everything, and says what the server still holds."""
        self.play(1)
        while time.monotonic() < deadline:
            self.play(1)
        delete_all(self.api)
        for known in (self.boxes, self.snapshots, self.checkpoints):
            known.clear()
        assert_no_orphans(self.server)
        pids = (self.server.process.pid, self.server.launcher_pid())
        # The database keeps operations and the audit log for days.
        files = [each for each in self.server.state.rglob("*") if "airlock.db" not in each.name]
        children = Path(f"/proc/{pids[1]}/task/{pids[1]}/children").read_text().split()
        samples = samples_of(self.api.get("/metrics"))
        sqlite = int(samples["airlock_sqlite_heap_bytes"]) >> 10
        return {
            "heap KiB": (int(samples["airlock_heap_bytes"]) >> 10) - sqlite,
            "SQLite KiB": sqlite,
            "resident KiB": sum(int(status_of(pid)["RssAnon"][0]) for pid in pids),
            "descriptors": len(self.server.descriptors()),
            "processes": len(children) + len(cgroups_under(self.server)),
            "disk KiB": sum(each.lstat().st_blocks for each in files) // 2,
        }


@pytest.mark.slow
@pytest.mark.timeout((SECONDS + 1800) * PATIENCE)
def test_nothing_is_lost_and_nothing_grows(tmp_path, outside, origin):
    with (
        mounted(tmp_path, "ext4", gib=24) as volume,
        ReleaseServer(tmp_path, volume.path / "data") as server,
    ):
        soak = Soak(server.start(*outside.flags), outside.flags, volume, origin)
        began = time.monotonic()
        first = soak.play_until(began + SECONDS / 3)
        # A restart would hide a leak, so one server lives through the rest.
        soak.deck = [each for each in soak.deck if each not in ("restart", "kill_server")]
        before = soak.play_until(began + SECONDS / 2)
        after = soak.play_until(began + SECONDS)
        print(f"{soak.steps} steps", soak.failed_by, first, before, after, sep="\n")
        assert soak.failed_by["full disk"]
        assert soak.failed_by["no descriptors"]
        assert {name for name in SLACK if after[name] > before[name] + SLACK[name]} == set()
        assert after["SQLite KiB"] <= SQLITE_KIB_MAX
        assert after["disk KiB"] <= first["disk KiB"] + SLACK["disk KiB"]
