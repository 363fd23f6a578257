"""A sandbox that holds a real checkout, beside an empty one of its size and one with a tenth of
its files, on ext4 and on btrfs."""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import working_disk, working_saves
from bench.server import Server
from bench.storage import FILE_SYSTEMS, bytes_settled, file_system_of, folder_on, machines_of
from bench.workload import Workload

STEPS = ("give-back", "speed", "saves")
SERIES_LENGTH = 100
# The space of the sandboxes that the earlier steps have deleted is back after this long.
GIVEN_BACK_S = 45


def add_options(group: argparse._ArgumentGroup) -> None:
    group.add_argument("--file-system", choices=FILE_SYSTEMS, help="only this one")
    group.add_argument("--step", choices=STEPS, action="append", help="only these")
    group.add_argument("--scale", type=float, default=1, help="shrinks the sandbox, as 0.1 does")
    group.add_argument("--storage", help="the server's flag of that name")
    group.add_argument("--firecracker", metavar="PROGRAM", help="use it in place of QEMU")


def server_in(folder: Path, options: argparse.Namespace, storage: str | None) -> Server:
    flags = ["--listen", "127.0.0.1:0", "--max-memory", "128G"]
    if storage:
        flags += ["--storage", storage]
    if options.firecracker:
        return Server(folder, *flags, "--firecracker", options.firecracker, vmm="firecracker")
    return Server(folder, *flags)


def fill(server: Server, working: Workload) -> working_saves.Trio:
    print(f"the working sandbox has {working}", flush=True)
    workloads = (working.emptied(), working.with_files_scaled(0.1), working)
    # On a slow machine the server would close it for being idle. The next call opens it again.
    server.connection.close()
    with ThreadPoolExecutor() as pool:
        return working_saves.Trio(*pool.map(lambda each: each.create(server.client()), workloads))


def measure(server: Server, options: argparse.Namespace, work: Path) -> None:
    steps = options.step or STEPS
    if "give-back" in steps:
        working_disk.measure_give_back(server, options.scale)
    if "speed" in steps:
        with folder_on("ext4", work) as folder, server_in(folder, options, "plain") as plain:
            working_disk.compare_speeds(server, plain)
    if "saves" not in steps:
        return
    given_back_at = time.monotonic() + (GIVEN_BACK_S if set(steps) != {"saves"} else 0)
    trio = fill(server, Workload().scaled(options.scale))
    time.sleep(max(0, given_back_at - time.monotonic()))
    print(f"the data folder holds {bytes_settled(server)}")
    working_saves.compare(server, trio, round(SERIES_LENGTH * options.scale))


def run(options: argparse.Namespace, work: Path) -> None:
    for file_system in [options.file_system] if options.file_system else FILE_SYSTEMS:
        started = time.monotonic()
        with (
            folder_on(file_system, work) as folder,
            server_in(folder, options, options.storage) as server,
        ):
            inside = file_system_of(machines_of(server))
            print(f"{server.describe()}; data on {file_system}, machines on {inside}", flush=True)
            measure(server, options, work)
        print(f"{file_system} took {time.monotonic() - started:.0f} s", flush=True)
