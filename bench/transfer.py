"""Files and command output beside the bare channel: dd on a second port of the same QEMU."""

# The end-to-end tests' modules have no types.
# mypy: disable-error-code="import-not-found"

import os
import socket
import statistics
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench.agent_wire import ARG, ENV, GREETING, ID, SPAWN, frame, texts
from bench.bare_qemu import BareQemu, connect
from bench.server import Server
from bench.timing import timed
from client import Api

ROUNDS = 9
MIB = 1 << 20
SIZE = 128 * MIB
MAKE_FILE = f"""head -c {MIB} /dev/urandom >/srv/part
    for i in $(seq {SIZE // MIB}); do cat /srv/part; done >/srv/out; sync"""
KERNEL_ARGUMENTS = "console=ttyS0 quiet pci=off cryptomgr.notests no_timer_check tsc=reliable"


class BareChannel:
    """A snapshot has no room for another port, so this machine boots."""

    def __init__(self, bare: BareQemu) -> None:
        run = bare.root / "run"
        bare.reset()
        command = [part.replace("max_ports=2", "max_ports=3") for part in bare.command]
        command = command[: command.index("-S")]
        command += ["-kernel", str(bare.root / "kernel"), "-initrd", str(bare.root / "initramfs")]
        command += ["-append", f"{KERNEL_ARGUMENTS} tsc_early_khz={tsc_khz()}"]
        command += ["-chardev", f"socket,id=bare,server=on,wait=off,path={run}/bare.sock"]
        command += ["-device", "virtserialport,chardev=bare,nr=2"]
        self.qemu = subprocess.Popen(command)
        self.agent, self.port = connect(run / "agent.sock"), connect(run / "bare.sock")
        self.started = 0

    def prepare(self) -> None:
        self.agent.settimeout(120)
        self.agent.sendall(GREETING)
        self.agent.recv(len(GREETING))
        self.start(f"{MAKE_FILE}; echo >&3")
        self.port.recv(1)

    def start(self, script: str) -> None:
        """Has the agent start it, with the port as descriptor 3, and waits until it runs."""
        self.started += 1
        script = f"until command exec 3<>$(echo /dev/vport*p2); do :; done; echo >&3; {script}"
        fields = texts(ID, str(self.started)) + texts(ENV, "PATH=/usr/bin")
        self.agent.sendall(frame(self.started, SPAWN, fields + texts(ARG, "/bin/sh", "-c", script)))
        self.port.recv(1)

    def download(self, relay: str = "") -> None:
        self.start(f"dd if=/srv/out bs=128K {relay} >&3")
        block, left = bytearray(MIB), SIZE
        while left:
            left -= self.port.recv_into(block)

    def discard(self, source: Path) -> None:
        self.upload(source, "of=/dev/null")

    def upload(self, source: Path, output: str = "of=/srv/in conv=fsync") -> None:
        count = f"count={SIZE} iflag=fullblock,count_bytes"
        self.start(f"dd {output} bs=128K {count} <&3; echo >&3")
        with source.open("rb") as file:
            self.port.sendfile(file)
        self.port.recv(1, socket.MSG_WAITALL)


def tsc_khz() -> int:
    line = next(x for x in Path("/proc/cpuinfo").read_text().splitlines() if "cpu MHz" in x)
    return int(float(line.split(":")[1]) * 1000)


def mib_per_second(transfer: Callable[[], object]) -> float:
    return SIZE / MIB / timed(transfer)


def compare(title: str, ours: Callable[[], object], bare: Callable[[], object]) -> None:
    rounds = [(mib_per_second(ours), mib_per_second(bare)) for _ in range(1 + ROUNDS)][1:]
    rates = "".join(f"{statistics.median(each):8.1f}" for each in zip(*rounds, strict=True))
    ratio = statistics.median(first / second for first, second in rounds)
    print(f"{title:28}{rates}{ratio:7.2f}x", flush=True)


def run(work: Path) -> None:
    source = work / "source"
    source.write_bytes(os.urandom(SIZE))
    with Server(work) as server:
        channel = BareChannel(BareQemu(server, work))
        try:
            channel.prepare()
            box = Api("http://127.0.0.1:8080", server.key, 120).create()
            box.sh(MAKE_FILE)

            def client(*arguments: str | Path) -> Callable[[], object]:
                env = {"AIRLOCK_DATA_DIR": str(server.data)}
                command = ["build/airlock", *arguments]
                return partial(
                    subprocess.run,
                    command,
                    env=env,
                    check=True,
                    stdout=subprocess.DEVNULL,
                    stdin=subprocess.DEVNULL,
                )

            print(f"{SIZE // MIB} MiB; the median of {ROUNDS} rounds' ratios")
            print(f"{'MiB/s':28}{'ours':>8}{'bare':>8}{'ratio':>8}")
            compare("download", client("files", "cat", f"{box.id}:/srv/out"), channel.download)
            compare(
                "upload", client("cp", source, f"{box.id}:/srv/in"), partial(channel.upload, source)
            )
            output = client("exec", box.id, "dd", "if=/srv/out", "bs=128K", "status=none")
            compare("output; bare through a pipe", output, partial(channel.download, "| cat"))
            compare("output; bare with no pipe", output, channel.download)
        finally:
            channel.qemu.kill()
            channel.qemu.wait()
