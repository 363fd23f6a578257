"""What `--record` costs the working sandbox, beside one that is not recorded."""

import argparse
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from bench.create import ECHO
from bench.server import Server
from bench.storage import bytes_settled, folder_on
from bench.timing import medians, report_heading, report_pair, timed
from bench.working import server_in
from bench.working_saves import snapshot
from bench.workload import Workload, change

ROUNDS = 9
STEPS = 200
STEPS_TARGET_MIB = 3072
BUDGET_MIB = 65536  # so that nothing is thinned out
EDIT = "echo $$ >>/srv/checkout/0/$(($$ % 100))"


def await_checkpoints(server: Server, sandbox: str) -> None:
    """A wake of a running sandbox does nothing, but queues behind them."""
    server.succeed("POST", f"/v1/sandboxes/{sandbox}:wake")


def last_step(server: Server, sandbox: str) -> int:
    page = server.call("GET", f"/v1/sandboxes/{sandbox}/history?order=desc&limit=1")
    return int(page["data"][0]["step"])


def time_command(server: Server, sandbox: str) -> float:
    """After a rest, as when an agent has waited for its model."""
    await_checkpoints(server, sandbox)
    time.sleep(1)
    return timed(lambda: server.run(sandbox, *ECHO))


def time_next_command(server: Server, sandbox: str) -> float:
    await_checkpoints(server, sandbox)
    change(server, sandbox)
    return timed(lambda: server.run(sandbox, *ECHO))


def compare_commands(server: Server, recorded: str, plain: str) -> None:
    pair = (recorded, plain)
    report_heading()
    rested = medians(ROUNDS, *(partial(time_command, server, each) for each in pair))
    report_pair("a command: recorded, and not", rested[0], rested[1], 1)
    held, free = medians(ROUNDS, *(partial(time_next_command, server, each) for each in pair))
    pause = statistics.median(snapshot(server, plain).pause_s for _ in range(ROUNDS))
    report_pair("the next one's delay, and a pause", held - free, pause, 1)


def measure_steps(server: Server, recorded: str, count: int) -> None:
    await_checkpoints(server, recorded)
    before = bytes_settled(server)
    for _ in range(count):
        server.run(recorded, "sh", "-c", EDIT)
    await_checkpoints(server, recorded)
    added = bytes_settled(server) - before
    print(f"{count} steps of small edits add {added}; target for {STEPS}: {STEPS_TARGET_MIB} MiB")


def time_return(server: Server, sandbox: str, verb: str, **body: object) -> float:
    change(server, sandbox)
    await_checkpoints(server, sandbox)
    started = time.perf_counter()
    server.succeed("POST", f"/v1/sandboxes/{sandbox}:{verb}", body)
    server.run(sandbox, *ECHO)
    return time.perf_counter() - started


def compare_rewinds(server: Server, recorded: str, plain: str) -> None:
    change(server, recorded)
    rewind = partial(time_return, server, recorded, "rewind", step=last_step(server, recorded))
    saved = snapshot(server, plain).id
    rollback = partial(
        time_return, server, plain, "rollback", snapshot_name=saved, auto_restart=True
    )
    undoable, discarding, baseline = medians(
        ROUNDS, rewind, partial(rewind, discard=True), rollback
    )
    report_heading()
    report_pair("a rewind, and a rollback", undoable, baseline, 1)
    report_pair("the same with --discard", discarding, baseline, 1)


def run(options: argparse.Namespace, work: Path) -> None:
    workload = Workload().scaled(options.scale)
    with (
        folder_on(options.file_system or "ext4", work) as folder,
        server_in(folder, options, options.storage) as server,
    ):
        print(f"{server.describe()}; each sandbox has {workload}", flush=True)
        server.connection.close()  # the server would close it for being idle
        with ThreadPoolExecutor() as pool:
            filling = pool.submit(workload.create, server.client())
            recorded = workload.create(server.client(), record=True, record_budget_mib=BUDGET_MIB)
            plain = filling.result()
        snapshot(server, plain)  # the first has to save everything
        compare_commands(server, recorded, plain)
        measure_steps(server, recorded, round(STEPS * options.scale))
        compare_rewinds(server, recorded, plain)
