"""What idle sandboxes cost the host."""

import os
import statistics
import time
from pathlib import Path

from bench.create import ECHO
from bench.processes import mib_in, private_mib, processes_of
from bench.server import Server

SANDBOXES = 300
SAMPLED = 20
IDLE_SECONDS = 30


def busy_seconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def report_memory(sandboxes: list[str], after: str, daemons_share: float) -> None:
    pairs = [processes_of(sandbox) for sandbox in sandboxes]
    vmm, gateway = (statistics.median(map(private_mib, pids)) for pids in zip(*pairs, strict=True))
    print(
        f"private MiB each, after {after}: {vmm + gateway + daemons_share:.1f} "
        f"(VMM {vmm:.1f}, gateway {gateway:.1f}, daemon {daemons_share:.2f})"
    )


def run(work: Path) -> None:
    with Server(work, "--max-memory", f"{SANDBOXES}G", vmm="auto") as server:
        print(f"{server.describe()}; {mib_in('/proc/meminfo', 'MemTotal') / 1024:.1f} GiB")
        available = mib_in("/proc/meminfo", "MemAvailable")
        daemon = private_mib(server.process.pid)
        sandboxes = [server.create() for _ in range(SANDBOXES)]
        for sandbox in sandboxes:
            server.run(sandbox, *ECHO)
        taken = available - mib_in("/proc/meminfo", "MemAvailable")
        print(f"{SANDBOXES} run and answer in {taken:.0f} MiB, the host kernel's share included")

        daemons_share = (private_mib(server.process.pid) - daemon) / SANDBOXES
        report_memory(sandboxes[-SAMPLED:], "sh", daemons_share)

        pids = [server.process.pid, *(pid for each in sandboxes for pid in processes_of(each))]
        time.sleep(IDLE_SECONDS)
        before = sum(map(busy_seconds, pids))
        time.sleep(IDLE_SECONDS)
        share = (sum(map(busy_seconds, pids)) - before) / IDLE_SECONDS / SANDBOXES
        print(f"idle: {share:.2%} of a core each, of {os.cpu_count()} cores")

        for sandbox in sandboxes[-SAMPLED:]:
            server.run(sandbox, "python3", "-c", "print(1)")
        report_memory(sandboxes[-SAMPLED:], "Python", daemons_share)
