"""Finds a sandbox's processes on the host, and reads how much memory they hold."""

import re
from pathlib import Path


def pids_in_cell(sandbox: str) -> list[int]:
    cgroups, pattern = Path("/sys/fs/cgroup"), f"airlock-*/{sandbox}.*/cgroup.procs"
    procs = next(iter([*cgroups.glob(pattern), *cgroups.glob(f"cpu/{pattern}")]))
    return [int(pid) for pid in procs.read_text().split()]


def processes_of(sandbox: str) -> tuple[int, int]:
    """Its VMM and its gateway, whose user ids are next to each other."""
    by_user = {Path(f"/proc/{pid}").stat().st_uid: pid for pid in pids_in_cell(sandbox)}
    by_user.pop(0, None)
    vmm, gateway = sorted(by_user)
    return by_user[vmm], by_user[gateway]


def mib_in(path: str, *names: str) -> float:
    text = Path(path).read_text()
    return sum(int(re.findall(rf"^{name}: +(\d+)", text, re.M)[0]) for name in names) / 1024


def private_mib(pid: int) -> float:
    return mib_in(f"/proc/{pid}/smaps_rollup", "Private_Clean", "Private_Dirty")
