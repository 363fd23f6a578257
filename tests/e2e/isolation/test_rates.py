"""Rate limits. A limit sets a least duration, which no fast or slow machine can make flaky."""

import time

import pytest
from egress import policy
from harness import VMM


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
def test_the_network_limit_holds_both_ways(own_server, outside, origin):
    api = own_server.start(*outside.flags, "--network-bandwidth", "1M").api
    box = api.create(network_policy=policy(origin.name))
    size, curl = 12 << 20, f"curl -fsS http://{origin.name}/"
    assert seconds_for(box, f"truncate -s {size} /root/file; {curl} -H Expect: -T /root/file") > 10
    assert origin.raw.count(0) == size
    origin.answer(bytes(size))
    assert seconds_for(box, f"{curl} -o /root/file") > 10
    assert box.sh("wc -c </root/file") == str(size)


def test_a_limit_that_cannot_be_enforced_is_refused(own_server):
    refusal = own_server.refusal("--vmm", "qemu", "--network-bandwidth", "1M")
    assert "qemu cannot enforce --network-bandwidth" in refusal
