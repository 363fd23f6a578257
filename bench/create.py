"""Times creates, with and without a spare, beside other ways to start a sandbox."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from bench.bare_qemu import BareQemu
from bench.server import Server
from bench.timing import measure, report, timed

ROUNDS = 60
BURST = 50
CHILDREN = 20
ECHO = ("sh", "-c", "echo hi")
BWRAP = ("bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev")
RUNSC = ("build/peers/runsc", "--network=none", "--ignore-cgroups", "do")


def time_peer(server: Server, *command: str) -> float:
    server.await_full_pool()
    return timed(lambda: subprocess.run([*command, *ECHO], check=True, stdout=subprocess.DEVNULL))


def time_hit(server: Server, *command: str) -> float:
    server.await_full_pool()
    started = time.perf_counter()
    sandbox = server.create()
    if command:
        server.run(sandbox, *command)
    elapsed = time.perf_counter() - started
    server.delete(sandbox)
    return elapsed


def compare_hits(server: Server, work: Path) -> None:
    runsc = (RUNSC[0], f"--root={work}/runsc", *RUNSC[1:])
    for peer, command, ours, argv in [
        ("bwrap, sh -c 'echo hi'", BWRAP, "create to ready, from the pool", ()),
        ("runsc, sh -c 'echo hi'", runsc, "create and that command, from the pool", ECHO),
    ]:
        pair = {peer: partial(time_peer, server, *command), ours: partial(time_hit, server, *argv)}
        report(measure(pair, ROUNDS))
    print("pool: {claimed_slots} hits, {misses} misses".format(**server.pool()))


def time_miss(server: Server) -> float:
    server.await_full_pool()
    takers = [server.create() for _ in range(server.pool()["ready_slots"])]
    misses = server.pool()["misses"]
    elapsed = server.time_create()
    if server.pool()["misses"] != misses + 1:
        raise SystemExit("the pool was not empty")
    for sandbox in takers:
        server.delete(sandbox)
    return elapsed


def compare_misses(server: Server, work: Path) -> None:
    bare = BareQemu(server, work)

    def time_bare() -> float:
        server.await_full_pool()
        return bare.restore()

    miss = {"create to ready, pool empty": partial(time_miss, server)}
    report(measure({"bare QEMU restore": time_bare, **miss}, ROUNDS // 2))


def time_fork(server: Server, parent: str) -> float:
    started = time.perf_counter()
    children = server.call("POST", f"/v1/sandboxes/{parent}:fork", {"count": CHILDREN})
    for child in children["sandbox_ids"]:
        while server.call("GET", f"/v1/sandboxes/{child}")["state"] != "running":
            time.sleep(0.01)
    elapsed = time.perf_counter() - started
    for child in children["sandbox_ids"]:
        server.delete(child)
    return elapsed / CHILDREN


def time_burst(server: Server, at_once: int) -> float:
    with ThreadPoolExecutor(at_once) as pool:
        elapsed = timed(lambda: list(pool.map(lambda _: server.client().create(), range(BURST))))
    server.delete_all()
    return elapsed


def compare_restores(server: Server, work: Path) -> None:
    bare, miss = BareQemu(server, work), "create to ready, no pool"
    report(measure({"bare QEMU restore": bare.restore, miss: server.time_create}, ROUNDS))

    parent = server.create()
    fork = {f"fork into {CHILDREN}, per child": partial(time_fork, server, parent)}
    report(measure({miss: server.time_create, **fork}, 5))
    server.delete(parent)

    in_turn, at_once = time_burst(server, 1), time_burst(server, BURST)
    print(
        f"{BURST} creates: {in_turn:.2f} s in turn, {at_once:.2f} s at once, "
        f"{at_once / in_turn:.2f}x; sustained {BURST / at_once:.1f} a second"
    )


def run(work: Path) -> None:
    with Server(work, pool=2, vmm="auto") as server:
        print(server.describe())
        compare_hits(server, work)
    with Server(work, pool=1) as server:
        print(server.describe())
        compare_misses(server, work)
    with Server(work, "--max-memory", "64G") as server:
        compare_restores(server, work)
