"""Rate limits. A limit sets a least duration, which no fast or slow machine can make flaky."""

import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import PATIENCE, VMM, vmm_pid

# Runs in the cell's network namespace, and hands its listening socket back.
LISTEN = """
import socket
socket.send_fds(socket.socket(fileno=0), [b"x"], [socket.create_server(("169.254.0.22", 9)).detach()])
"""  # noqa: E501


def seconds_for(box, script):
    started = time.monotonic()
    box.sh(script)
    return time.monotonic() - started


def write_directly(block, count):
    return f"dd if=/dev/zero of=/root/file bs={block} count={count} oflag=direct 2>/dev/null"


def test_disk_limits_hold_for_new_and_woken_sandboxes(own_server):
    box = own_server.start("--disk-bandwidth", "1M").api.create()
    box.sh(write_directly("1k", 1))
    assert seconds_for(box, write_directly("256k", 28)) > 5
    box.do("suspend")
    own_server.restart("--disk-iops", "20")
    box.do("wake")
    assert seconds_for(box, write_directly("4k", 140)) > 5


@pytest.mark.skipif(VMM != "firecracker", reason="QEMU has no network limit")
def test_the_network_limit_holds_both_ways(own_server):
    box = own_server.start("--network-bandwidth", "1M").api.create()
    ours, theirs = socket.socketpair()
    enter = ["nsenter", "-t", str(vmm_pid(box.id)), "-n"]
    subprocess.run([*enter, sys.executable, "-c", LISTEN], stdin=theirs, check=True)
    size = 12 * 2**20

    def echo_all(listener):
        with listener, listener.accept()[0] as guest:
            started = time.monotonic()
            assert len(guest.recv(size, socket.MSG_WAITALL)) == size
            received = time.monotonic()
            guest.sendall(bytes(size))
            assert guest.recv(1) == b""
            return received - started, time.monotonic() - received

    with ThreadPoolExecutor() as pool:
        host = pool.submit(echo_all, socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0]))
        script = (
            f"exec 3<>/dev/tcp/169.254.0.22/9; head -c {size} /dev/zero >&3; head -c {size} <&3"
        )
        assert box.sh(["bash", "-c", f"{script} | wc -c"]) == str(size)
        assert min(host.result(30 * PATIENCE)) > 10


def test_a_limit_that_cannot_be_enforced_is_refused(own_server):
    refusal = own_server.refusal("--vmm", "qemu", "--network-bandwidth", "1M")
    assert "qemu cannot enforce --network-bandwidth" in refusal
