"""What it costs to save and to move a sandbox that holds a real checkout, between two nodes."""

# The tests' modules have no types.
# mypy: disable-error-code="import-not-found"

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from clusters import Cluster, Site
from harness import eventually
from lan import Loopback

from bench.cluster import Front, move
from bench.create import ECHO
from bench.timing import report_heading, report_pair, timed
from bench.workload import Workload, change

ROUNDS = 3
LEASE = 60  # a node that is busy is not to be taken for lost
MIB = 1 << 20


class Mover:
    def __init__(self, cluster: Any, workload: Workload) -> None:
        self.cluster, self.front = cluster, Front(cluster)
        self.sandbox = workload.create(self.front)
        self.path = f"/v1/sandboxes/{self.sandbox}"

    def do(self, verb: str) -> None:
        self.front.operate("POST", f"{self.path}:{verb}")

    def lag(self) -> float:
        """Of the guest's uptime behind the host's clock. It grows while the guest stands still."""
        box = self.cluster.api.sandbox(self.sandbox)
        box.sh("true")  # the first command after a wake is slow
        uptime = float(box.sh("cat /proc/uptime").split()[0])
        return time.monotonic() - uptime

    def standstill(self, action: Callable[[], None]) -> float:
        change(self.front, self.sandbox)
        before = self.lag()
        action()
        return self.lag() - before

    def suspend_and_wake(self) -> None:
        self.do("suspend")
        self.do("wake")

    def drain(self) -> None:
        def has_arrived() -> bool:
            record = self.front.call("GET", self.path)
            return bool(record["node_id"] != home and record["state"] == "running")

        home = self.front.call("GET", self.path)["node_id"]
        self.front.call("POST", f"/admin/api/v1/nodes/{home}:drain")
        eventually(has_arrived, 900)
        self.front.call("POST", f"/admin/api/v1/nodes/{home}:undrain")

    def suspend(self) -> float:
        """Returns the MiB that it uploads."""
        change(self.front, self.sandbox)
        before = self.cluster.blobs.sizes()
        self.do("suspend")
        return float(sum(self.cluster.blobs.added_since(before).values()) / MIB)

    def wake(self) -> float:
        """Returns the seconds until a command has run."""
        return timed(lambda: self.do("wake")) + timed(lambda: self.front.run(self.sandbox, *ECHO))


def measure(mover: Mover) -> None:
    began = time.monotonic()
    first_drain = mover.standstill(mover.drain)
    print(f"the first drain takes {time.monotonic() - began:.0f} s", flush=True)
    uploads, at_home, elsewhere, in_place, drains = [], [], [], [], []
    for _ in range(ROUNDS):
        uploads.append(mover.suspend())
        at_home.append(mover.wake())
        uploads.append(mover.suspend())
        move(mover.front, mover.sandbox)
        elsewhere.append(mover.wake())
        in_place.append(mover.standstill(mover.suspend_and_wake))
        drains.append(mover.standstill(mover.drain))

    median = statistics.median
    print(
        f"a later suspend uploads {median(uploads):.1f} MiB, at most {max(uploads):.1f}; target 32"
    )
    report_heading()
    report_pair("still: first drain, suspend and wake", first_drain, median(in_place), 3)
    report_pair("still: later drain, suspend and wake", median(drains), median(in_place), 3)
    report_pair("wake: on its last node, at home", median(elsewhere), median(at_home), 2)


def run(work: Path) -> None:
    with Site(Loopback()) as site, Cluster(site.start(), LEASE) as cluster:
        cluster.add(1, 2).start("--accel", "auto")
        print(f"the sandbox has {Workload()}", flush=True)
        measure(Mover(cluster, Workload()))
