"""What snapshots, forks and restores cost after a change of 1 MiB, in time and on the host's disk.

Space that is freed comes back late, and would be set against what a later step adds. So every
count of bytes comes before the first deletion."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from bench.create import ECHO
from bench.processes import mib_in, processes_of
from bench.server import Server
from bench.storage import Bytes, bytes_settled
from bench.timing import medians, timed
from bench.workload import change

SNAPSHOT_ROUNDS = 5
FORK_ROUNDS = 2
RESTORE_ROUNDS = 3
CHILDREN = 10
# A server that copies whole sandboxes would fill the disk with a long series.
SERIES_MOST_MIB = 4096
# More than any processor's cache holds.
COMPARED_MIB = 512


@dataclass(frozen=True)
class Snapshot:
    sandbox: str
    id: str
    call_s: float
    pause_s: float


@dataclass(frozen=True)
class Trio:
    """The ids of the sandboxes that are compared."""

    empty: str
    tenth: str
    working: str

    def all(self) -> tuple[str, str, str]:
        return self.empty, self.tenth, self.working


def report_heading() -> None:
    columns = ("empty", "tenth", "working", "/empty", "target", "/tenth", "target")
    print(f"{'':40}" + "".join(f"{column:>8}" for column in columns))


def report_times(title: str, seconds: list[float], target: float | None = None) -> None:
    empty, tenth, working = seconds
    times = "".join(f"{each * 1000:8.0f}" for each in seconds)
    ratios = (
        f"{working / empty:7.2f}x{target:7.1f}x{working / tenth:7.2f}x{1.5:7.1f}x" if target else ""
    )
    print(f"{f'{title}, ms':40}{times}{ratios}", flush=True)


def report_bytes(title: str, added: list[Bytes], target_mib: int) -> None:
    """The host's figure moves in steps of several MiB, so growth is read from the inner one."""
    host = "".join(f"{each.host:8.1f}" for each in added)
    inner = "".join(f"{each.inner:8.1f}" for each in added)
    growth = f"{added[2].inner / added[1].inner:7.2f}x{1.5:7.1f}x"
    print(f"{f'{title}, MiB':40}{host}{'':8}{target_mib:8}")
    print(f"{'  inside the file system of the machines':40}{inner}{'':16}{growth}", flush=True)


def snapshot(server: Server, sandbox: str) -> Snapshot:
    change(server, sandbox)
    started = time.perf_counter()
    made = server.succeed("POST", f"/v1/sandboxes/{sandbox}/snapshots", {})["snapshot_id"]
    elapsed = time.perf_counter() - started
    paused_ms = server.call("GET", f"/v1/snapshots/{made}")["paused_ms"]
    return Snapshot(sandbox, made, elapsed, paused_ms / 1000)


def median_of(snapshots: list[Snapshot], figure: str) -> float:
    return float(statistics.median(getattr(each, figure) for each in snapshots))


def touched_mib(sandbox: str) -> float:
    vmm, _ = processes_of(sandbox)
    return mib_in(f"/proc/{vmm}/smaps_rollup", "Anonymous")


def report_pass(trio: Trio) -> None:
    """QEMU has no dirty log, so a pause may take one pass over the touched memory."""
    first, second = (bytearray(b"x") * (COMPARED_MIB << 20) for _ in range(2))
    (seconds,) = medians(SNAPSHOT_ROUNDS, partial(timed, lambda: first == second))
    touched = [touched_mib(sandbox) for sandbox in trio.all()]
    print(f"{'touched memory, MiB':40}" + "".join(f"{each:8.0f}" for each in touched))
    report_times("one memcmp of that much", [seconds * each / COMPARED_MIB for each in touched])


def compare_snapshots(server: Server, trio: Trio) -> tuple[list[Snapshot], Bytes]:
    """Returns each sandbox's last snapshot, and what one of the working sandbox adds."""
    firsts = [snapshot(server, sandbox) for sandbox in trio.all()]
    report_times("the first snapshot, which saves all", [each.call_s for each in firsts])

    series, added = [], []
    before = bytes_settled(server)
    for sandbox in trio.all():
        series.append([snapshot(server, sandbox) for _ in range(SNAPSHOT_ROUNDS)])
        after = bytes_settled(server)
        added.append((after - before) / SNAPSHOT_ROUNDS)
        before = after
    report_bytes("a snapshot adds", added, 32)
    report_times("its pause", [median_of(each, "pause_s") for each in series], 3)
    report_times("its whole call", [median_of(each, "call_s") for each in series], 3)
    return [each[-1] for each in series], added[-1]


def take_series(server: Server, sandbox: str, count: int) -> list[Snapshot]:
    before = bytes_settled(server)
    series = [snapshot(server, sandbox) for _ in range(count)]
    each = (bytes_settled(server) - before) / count
    early, late = (median_of(part, "call_s") * 1000 for part in (series[:5], series[-5:]))
    print(f"{count} snapshots in a row add {each} each; target 16")
    print(f"  the first five take {early:.0f} ms each, and the last five {late:.0f}", flush=True)
    return series


def fork(server: Server, parent: str) -> tuple[float, list[str]]:
    """Returns the seconds for each child, and the children."""
    change(server, parent)
    started = time.perf_counter()
    reply = server.succeed("POST", f"/v1/sandboxes/{parent}:fork", {"count": CHILDREN})
    return (time.perf_counter() - started) / CHILDREN, reply["sandbox_ids"]


def time_fork(server: Server, parent: str) -> float:
    elapsed, children = fork(server, parent)
    for child in children:
        server.delete(child)
    return elapsed


def compare_forks(server: Server, trio: Trio) -> None:
    added, times, children = [], [], []
    before = bytes_settled(server)
    for parent in trio.all():
        elapsed, made = fork(server, parent)
        after = bytes_settled(server)
        added.append((after - before) / CHILDREN)
        times.append([elapsed])
        children += made
        before = after
    for child in children:
        server.delete(child)
    for _ in range(FORK_ROUNDS):
        for parent, own in zip(trio.all(), times, strict=True):
            own.append(time_fork(server, parent))
    report_bytes(f"a child of a fork into {CHILDREN} adds", added, 32)
    report_times("that fork, per child", [statistics.median(each) for each in times], 1.5)


def time_to_output(server: Server, start: Callable[[], str]) -> tuple[float, str]:
    """`start` returns the sandbox that it has started, and so does this."""
    started = time.perf_counter()
    sandbox = start()
    server.run(sandbox, *ECHO)
    return time.perf_counter() - started, sandbox


def roll_back(server: Server, saved: Snapshot) -> str:
    path = f"/v1/sandboxes/{saved.sandbox}:rollback"
    return server.operate("POST", path, {"snapshot_name": saved.id})


def time_rollback(server: Server, saved: Snapshot) -> float:
    change(server, saved.sandbox)
    return time_to_output(server, partial(roll_back, server, saved))[0]


def time_wake(server: Server, saved: Snapshot) -> float:
    """Its sandbox must have been rolled back to `saved`."""
    path = f"/v1/sandboxes/{saved.sandbox}"
    change(server, saved.sandbox)
    server.operate("POST", f"{path}:suspend")
    return time_to_output(server, partial(server.operate, "POST", f"{path}:wake"))[0]


def time_create(server: Server, saved: Snapshot) -> float:
    elapsed, sandbox = time_to_output(server, partial(server.create, snapshot=saved.id))
    server.delete(sandbox)
    return elapsed


def compare_restores(server: Server, early: list[Snapshot], late: Snapshot, count: int) -> None:
    """`early` has a snapshot of each sandbox, and `late` is `count` later in the working one."""
    ways = {"rollback": time_rollback, "wake": time_wake, "create from a snapshot": time_create}
    contenders = [partial(way, server, saved) for saved in (*early, late) for way in ways.values()]
    times = medians(RESTORE_ROUNDS, *contenders)
    for index, name in enumerate(ways):
        *trio, later = times[index :: len(ways)]
        report_times(f"{name} and a command", trio, 2)
        title = f"  {count} snapshots later"
        print(f"{title:56}{later * 1000:8.0f}{later / trio[-1]:7.2f}x of that; target 1x")


def compare(server: Server, trio: Trio, series_length: int) -> None:
    report_heading()
    early, each = compare_snapshots(server, trio)
    if server.vmm == "qemu":
        report_pass(trio)
    # Only the working sandbox gets the long series, so the three are forked before it.
    compare_forks(server, trio)
    count = max(1, min(series_length, int(SERIES_MOST_MIB / max(each.inner, 1))))
    late = take_series(server, trio.working, count)[-1]
    compare_restores(server, early, late, count)
