"""A volume beside the bare channel, beside the guest's own disk, and as part of a create."""

# The end-to-end tests' modules have no types.
# mypy: disable-error-code="import-not-found"

import os
import time
from functools import partial
from pathlib import Path

from bench.bare_qemu import BareQemu
from bench.server import Server
from bench.timing import measure, medians, report, report_heading, report_pair, timed
from bench.transfer import MIB, ROUNDS, SIZE, BareChannel, compare
from client import Api

CREATES = 40
FILES = 5000
MAKE_REPOSITORY = f"""mkdir /srv/repository; cd /srv/repository; git init -q
    for d in $(seq {FILES // 50}); do mkdir $d; for f in $(seq 50); do echo $f >$d/$f; done; done
    git add .; git commit -qm first; git gc -q"""


def new_mount(server: Server) -> list[dict[str, str]]:
    return [{"volume_id": server.call("POST", "/v1/volumes", {})["volume_id"], "mount": "/v"}]


def compare_throughput(server: Server, work: Path) -> None:
    source = work / "source"
    source.write_bytes(os.urandom(SIZE))
    box = Api("http://127.0.0.1:8080", server.key, 120).create(volume_mounts=new_mount(server))
    write = f"dd if=/dev/zero of=/v/file bs=1M count={SIZE // MIB} conv=fsync"
    forget = "dd if=/v/file iflag=nocache count=0"
    read = f"{forget}; dd if=/v/file of=/dev/null bs=1M"
    channel = BareChannel(BareQemu(server, work))
    try:
        channel.prepare()
        print(f"{SIZE // MIB} MiB; the median of {ROUNDS} rounds' ratios")
        print(f"{'MiB/s':28}{'ours':>8}{'bare':>8}{'ratio':>8}")
        compare("write and sync", partial(box.sh, write), channel.download)
        compare("read, not cached", partial(box.sh, read), partial(channel.discard, source))
    finally:
        channel.qemu.kill()
        channel.qemu.wait()


def compare_git(server: Server) -> None:
    box = Api("http://127.0.0.1:8080", server.key, 600).create(volume_mounts=new_mount(server))
    box.sh(MAKE_REPOSITORY)

    def time_script(script: str) -> float:
        return timed(partial(box.sh, script))

    report_heading()
    copies = (time_script(f"cp -a /srv/repository {place}/copy") for place in ("/v", "/srv"))
    report_pair(f"copy {FILES} files; volume, own disk", *copies)
    status = (partial(time_script, f"git -C {place}/copy status") for place in ("/v", "/srv"))
    on_volume, on_disk = medians(ROUNDS, *status)
    report_pair("warm git status; volume, own disk", on_volume, on_disk, 3)


def time_create(server: Server, command: list[str], **settings: object) -> float:
    server.await_full_pool()
    started = time.perf_counter()
    sandbox = server.create(**settings)
    if command:
        server.run(sandbox, *command)
    elapsed = time.perf_counter() - started
    server.delete(sandbox)
    return elapsed


def compare_creates(server: Server) -> None:
    mounts = new_mount(server)
    contenders = {
        "pooled create": partial(time_create, server, []),
        "pooled create, then `true`": partial(time_create, server, ["true"]),
        "pooled create with a volume": partial(time_create, server, [], volume_mounts=mounts),
    }
    report(measure(contenders, CREATES))


def run(work: Path) -> None:
    with Server(work, pool=2) as server:
        print(server.describe())
        compare_creates(server)
    with Server(work) as server:
        compare_throughput(server, work)
        compare_git(server)
