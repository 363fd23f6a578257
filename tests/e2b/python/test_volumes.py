import os

import pytest
from e2b import NotFoundException, Volume
from helpers import sh, unique


@pytest.fixture
def volume():
    made = Volume.create(unique())
    yield made
    Volume.destroy(made.volume_id)


def test_files_without_a_sandbox(volume):
    data = os.urandom(3 << 20)
    volume.make_dir("/a/b", force=True)
    assert volume.write_file("/a/b/f", data, uid=7, gid=8, mode=0o640).size == len(data)
    again = Volume.connect(volume.volume_id)
    assert again.read_file("/a/b/f", format="bytes") == data
    assert [entry.path for entry in again.list("/a", depth=2)] == ["/a/b", "/a/b/f"]
    volume.update_metadata("/a/b/f", mode=0o600)
    info = volume.get_info("/a/b/f")
    assert (info.uid, info.gid, info.mode) == (7, 8, 0o600)
    volume.remove("/a")
    assert not volume.exists("/a")
    with pytest.raises(NotFoundException):
        volume.read_file("/a/b/f")


def test_a_sandbox_mounts_one(volume, create):
    volume.make_dir("/in")
    volume.write_file("/in/f", "given\n")
    sandbox = create(volume_mounts={"/mnt/data": volume})
    assert sandbox.get_info().volume_mounts == [{"name": volume.name, "path": "/mnt/data"}]
    sh(sandbox, "echo added >>/mnt/data/in/f; cp /mnt/data/in/f /mnt/data/in/g")
    sandbox.files.write("/mnt/data/h", "by the API")
    sandbox.kill()
    assert (volume.read_file("/in/g"), volume.read_file("/h")) == ("given\nadded\n", "by the API")


def test_a_destroyed_volume_is_gone():
    made = Volume.create(unique())
    assert made.volume_id in [each.volume_id for each in Volume.list()]
    assert Volume.destroy(made.volume_id)
    assert not Volume.destroy(made.volume_id)
    assert made.volume_id not in [each.volume_id for each in Volume.list()]
