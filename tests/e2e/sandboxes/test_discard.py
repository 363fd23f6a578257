"""Files that a guest deletes give the host its disk space back."""

import pytest
from durable import MIB, mounted
from harness import VMM, Server, eventually, tool

# Files of 128 KiB, which lie side by side on the disk in the order of their names.
WRITE_FILES = """mkdir {0} && cd {0} && python3 -c '
import os
data = os.urandom(1 << 20)
for number in range(256):
    with open(f"{{number:03}}", "wb") as file:
        file.write(data[number * 1001 :][: 128 << 10])
' && sync"""
FILES_SIZE = 32 * MIB
DIGEST_OF_ODD = "echo 3 > /proc/sys/vm/drop_caches; cat /srv/*/*[13579] | md5sum"


def require_discard(box):
    if VMM == "firecracker" and box.sh("cat /sys/block/vdc/queue/discard_max_bytes") == "0":
        pytest.skip("Firecracker takes discards from 1.17.0 on")


@pytest.mark.main_path
def test_deleted_files_leave_the_hosts_disk(server, sandbox):
    require_discard(sandbox)
    disk = server.state / "machines" / sandbox.id / "disk"
    sandbox.sh(WRITE_FILES.format("/srv/deleted"))
    before = disk.stat().st_blocks * 512
    sandbox.sh("rm -r /srv/deleted")
    eventually(lambda: before - disk.stat().st_blocks * 512 >= 0.9 * FILES_SIZE, 60)


def test_btrfs_frees_files_that_lay_among_others_unless_a_snapshot_holds_them(tmp_path):
    """Moving the survivors out of the snapshot's extents would take as much as the rest frees."""
    with mounted(tmp_path, "btrfs") as volume, Server(tmp_path, volume.path / "data") as server:

        def free():
            tool("sync", "--file-system", volume.path)
            return volume.free()

        box = server.start().api.create()
        require_discard(box)
        box.sh(WRITE_FILES.format("/srv/held"))
        box.snapshot(label="held", snapshot_type="disk")
        held = box.sh("cat /srv/held/* | md5sum")
        box.sh(WRITE_FILES.format("/srv/own"))
        survivors = box.sh(DIGEST_OF_ODD)
        before = free()

        box.sh("rm /srv/*/*[02468]; sync")
        eventually(lambda: free() - before >= 0.9 * FILES_SIZE / 2, 60)
        assert box.sh(DIGEST_OF_ODD) == survivors
        assert free() - before >= 0.9 * FILES_SIZE / 2

        box.rollback("held", auto_restart=True)
        assert box.sh("cat /srv/held/* | md5sum") == held
