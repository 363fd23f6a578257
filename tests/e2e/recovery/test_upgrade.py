"""An upgrade from the first release, built from its commit, with sandboxes in every state."""

import pytest
from durable import mark, marks, mounted, revive
from guest_files import Files
from harness import ROOT, Server, succeed, vmm_pid
from images import Layout, layer_of

RELEASE = ROOT / "build/peers/release/build"
DIGEST = "dd if=/root/data iflag=direct bs=1M status=none | md5sum"


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("kind", ["ext4", "btrfs"])
def test_the_first_release_is_upgraded_under_live_sandboxes(tmp_path, kind):
    context = tmp_path / "context"
    context.mkdir()
    (context / "Dockerfile").write_text("FROM seed\nRUN echo built > /built\n")
    with (
        mounted(tmp_path, kind, gib=12) as volume,
        Server(tmp_path, volume.path / "data") as server,
    ):
        api = server.start("--guest-dir", RELEASE / "guest", build=RELEASE).api
        succeed(server, "template", "build", "-t", "kept", context)
        image = Layout(tmp_path / "layout").image(layer_of(("imported", b"old")))
        succeed(server, "template", "import", image, "imported")
        running = mark(api.create(), 1)
        digest = running.sh(f"head -c 64M /dev/urandom > /root/data; sync; {DIGEST}")
        full, disk = running.snapshot(), running.snapshot(snapshot_type="disk")
        paused, suspended, stopped = running.fork(3)
        mark(paused, 2).do("pause")
        mark(suspended, 3).do("suspend")
        mark(stopped, 4).do("stop")
        pid = vmm_pid(mark(running, 5).id)

        server.restart()
        assert server.loop_file.exists() == (kind == "ext4")
        assert vmm_pid(running.id) == pid
        paused.do("resume")
        boxes = [running, paused, revive(suspended), revive(stopped), *running.fork()]
        boxes += [api.create(snapshot=full), api.create(snapshot=disk)]
        wanted = [(5, 5), (2, 2), (3, 3), (4, None), (5, 5), (1, 1), (1, None)]
        assert [marks(box) for box in boxes] == wanted
        assert {box.sh(DIGEST) for box in boxes} == {digest}

        (context / "Dockerfile").write_text("FROM kept\nRUN echo again >> /built\n")
        succeed(server, "template", "build", "-t", "later", context)
        assert api.create(template="kept").sh("cat /built").split() == ["built"]
        assert api.create(template="later").sh("cat /built").split() == ["built", "again"]

        (context / "Dockerfile").write_text("FROM imported\nCOPY Dockerfile /\n")
        succeed(server, "template", "build", "-t", "copied", context)
        files = Files(api.create(template="copied"))
        assert (files.get("/imported"), files.get("/Dockerfile")[:4]) == (b"old", b"FROM")
        succeed(server, "template", "save", running.id, "saved")
        assert api.create(template="saved").sh(DIGEST) == digest

        running.do("suspend")
        paused.rollback(running.snapshot())
        server.restart()
        assert not (server.state / "outside").exists()
        assert [marks(box) for box in (revive(running), paused)] == [(5, 5), (5, 5)]
