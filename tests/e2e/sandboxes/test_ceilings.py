"""How large a sandbox may be, and what a refusal says about that."""

import os
import re
import shutil
from pathlib import Path

import pytest
from harness import refusal

from client import details, expect

GIB = 1024

# Using all that lies below would cost the host as much, so those blocks are taken offline.
HOLD_HIGH_MEMORY = """
import ctypes, hashlib, mmap, os, struct, time
from contextlib import suppress
from pathlib import Path

blocks = Path("/sys/devices/system/memory")
size = int((blocks / "block_size_bytes").read_text(), 16)
for number in range((4 << 30) // size, (12 << 30) // size):
    with suppress(OSError):
        (blocks / f"memory{number}/online").write_text("0")

data = mmap.mmap(-1, 64 << 20, flags=mmap.MAP_PRIVATE)
data.write(os.urandom(1 << 20) * 64)
digest = hashlib.md5(data).digest()
with open("/proc/self/pagemap", "rb", buffering=0) as pagemap:
    pagemap.seek(ctypes.addressof(ctypes.c_char.from_buffer(data)) // 4096 * 8)
    entries = struct.iter_unpack("Q", pagemap.read(len(data) // 4096 * 8))
high = sum((entry % (1 << 55)) * 4096 >= 12 << 30 for (entry,) in entries)
Path("/run/high").write_text(str(high * 4096 >> 20))
print("ready", flush=True)
while not os.path.exists("/run/check"):
    time.sleep(0.1)
assert hashlib.md5(data).digest() == digest
"""


def host_mib(name):
    return int(re.search(rf"{name}: *(\d+)", Path("/proc/meminfo").read_text())[1]) // 1024


def refused(api, field, amount):
    error = expect(api.post("/v1/sandboxes", json={"resources": {field: amount}}), 400)
    assert details(error)["field"] == f"resources.{field}"
    return error["message"]


def ceiling_in(message):
    return int(re.search(r"at most (\d+)", message)[1])


def test_a_sandbox_has_16_gib(server, api):
    if host_mib("MemAvailable") < 17 * GIB or host_mib("MemTotal") < 19 * GIB:
        pytest.skip("this host has no room for a sandbox of 16 GiB")
    if shutil.disk_usage(server.data).free < 24 << 30:
        pytest.skip("this host's disk has no room to save 16 GiB of memory")
    box = api.create(resources={"memory_mib": 16 * GIB})
    assert 15.5 * GIB < int(box.sh("free -m").split()[7]) <= 16 * GIB
    assert int(box.sh("cat /sys/fs/cgroup/commands/memory.max")) > 15 << 30

    holder = box.start(["python3", "-c", HOLD_HIGH_MEMORY])
    assert int(box.sh("cat /run/high")) >= 16
    box.do("suspend", "wake")
    box.sh("touch /run/check")
    assert holder.finish().exit_code == 0


def test_the_ceilings_are_the_hosts(server, api):
    message = refused(api, "memory_mib", host_mib("MemTotal"))
    assert "for all sandboxes (--max-memory)" in message
    assert 0.8 < ceiling_in(message) / host_mib("MemTotal") < 7 / 8

    disk = os.statvfs(server.state)
    most = max(disk.f_blocks * disk.f_frsize >> 20, 128 * GIB)
    if most < 2048 * GIB:
        message = refused(api, "disk_mib", most + 1)
        assert ("the host's disk" in message, ceiling_in(message)) == (True, most)


def test_an_operators_flags_set_the_ceilings(own_server):
    assert "at least 10240M" in own_server.refusal("--max-sandbox-disk", "1G")
    flags = ["--max-sandbox-cpus=1", "--max-sandbox-memory=1G", "--max-sandbox-disk=20G"]
    server = own_server.start(*flags)
    for field, flag, most in [
        ("vcpu", "--max-sandbox-cpus", 1),
        ("memory_mib", "--max-sandbox-memory", GIB),
        ("disk_mib", "--max-sandbox-disk", 20 * GIB),
    ]:
        message = refused(server.api, field, most + 1)
        assert (flag in message, ceiling_in(message)) == (True, most)
    assert refusal(server, "create", "-m", "2G") == (
        "airlock: 2048 MiB of memory are too many: the operator has set --max-sandbox-memory, "
        "so a sandbox may have at most 1024 MiB of memory"
    )
    assert server.api.sandbox_ids() == []

    server.restart("--max-memory", "1G", "--max-sandbox-memory", "4G")
    message = refused(server.api, "memory_mib", GIB)
    assert "the host has 1024 MiB for all sandboxes (--max-memory)" in message
