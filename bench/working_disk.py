"""The guest's own disk: how fast it is, and whether deleted files give the host its space back."""

import time
from functools import partial

from bench.server import Server
from bench.storage import bytes_now, bytes_settled
from bench.timing import medians, timed
from bench.workload import write_files

ROUNDS = 3
SEQUENTIAL_MIB = 128
SYNCED_WRITES = 200
DELETED_MIB = 1024
GIVE_BACK_SHARE = 0.9
GIVE_BACK_S = 60

SOURCE = "/dev/shm/source/0/0"
NEW_FILE = "$(mktemp -p /srv)"
# Each row has its script and its target. Direct I/O spares the guest's processor, which would
# otherwise hide the disk's speed.
LOADS = {
    f"write {SEQUENTIAL_MIB} MiB in sequence, and sync": (
        f"dd if={SOURCE} of={NEW_FILE} bs=4M oflag=direct conv=fsync",
        0.8,
    ),
    "read them in sequence": (
        "dd if=/srv/$(ls -t /srv | head -1) of=/dev/null bs=4M iflag=direct",
        0.8,
    ),
    f"{SYNCED_WRITES} synced writes of 4 KiB": (
        f"dd if={SOURCE} of={NEW_FILE} bs=4k count={SYNCED_WRITES} oflag=dsync",
        0.5,
    ),
}


def compare_speeds(server: Server, plain: Server) -> None:
    sandboxes = {each: each.create() for each in (server, plain)}
    for each, sandbox in sandboxes.items():
        write_files(each, sandbox, "/dev/shm/source", 1, SEQUENTIAL_MIB)

    def time_script(each: Server, script: str) -> float:
        return timed(lambda: each.run(sandboxes[each], "sh", "-c", script))

    print(f"{'ms; the ratio is of speeds':40}{'ours':>8}{'plain':>8}{'ratio':>8}{'target':>8}")
    for title, (script, target) in LOADS.items():
        ours, theirs = medians(ROUNDS, *(partial(time_script, each, script) for each in sandboxes))
        figures = f"{ours * 1000:8.0f}{theirs * 1000:8.0f}{theirs / ours:7.2f}x{target:7.1f}x"
        print(f"{title:40}{figures}", flush=True)
    for each, sandbox in sandboxes.items():
        each.delete(sandbox)


def measure_give_back(server: Server, scale: float) -> None:
    """The guest does nothing after its `rm`, not even a sync."""
    deleted_mib = round(DELETED_MIB * scale)
    sandbox = server.create()
    write_files(server, sandbox, "/srv/deleted", deleted_mib, deleted_mib)
    server.run(sandbox, "sync")
    before = bytes_settled(server)
    server.run(sandbox, "rm", "-r", "/srv/deleted")
    started = time.monotonic()
    while True:
        time.sleep(2)
        back, elapsed = before - bytes_now(server), time.monotonic() - started
        if back.host >= GIVE_BACK_SHARE * deleted_mib or elapsed >= GIVE_BACK_S:
            break
    print(
        f"{elapsed:.0f} s after deleting {deleted_mib} MiB, {back} are back: "
        f"{back.host / deleted_mib:.0%}; target {GIVE_BACK_SHARE:.0%} in {GIVE_BACK_S} s",
        flush=True,
    )
    server.delete(sandbox)
