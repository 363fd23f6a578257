"""What a release has stored opens, whole, in this one."""

import json
from pathlib import Path

import pytest
from accounts import ORGS, new_key
from egress import Plugged, bearer_rule, policy
from guest_files import Files
from harness import Server, holds, succeed, tool
from images import Layout, digest_of, layer_of
from origins import fetch

from client import expect

RELEASES = sorted(Path(__file__).with_name("releases").glob("*.tar.xz"))
HOST = "stored.test"

assert RELEASES, "with no archive, pytest would only skip their test"


def fill(server, folder):
    """Returns what a user would have noted."""
    org = expect(server.api.post(ORGS, json={"name": "Kept", "slug": "kept"}), 201)
    key = new_key(server.api, org["id"])["secret"]
    api = server.api.with_key(key)
    image = Layout(folder / "layout").image(layer_of(("from-image", b"image")))
    succeed(
        server,
        "template",
        "import",
        image,
        "kept",
        env={"AIRLOCK_URL": server.url, "AIRLOCK_TOKEN": key},
    )
    secret = {"name": "KEPT", "value": "kept-value", "hosts": [HOST]}
    rules = [bearer_rule(HOST, expect(api.post("/v1/secrets", json=secret), 201))]
    box = api.create(
        template="kept",
        metadata={"note": "é"},
        resources={"disk_mib": 64},
        network_policy=policy(HOST, rules=rules),
    )
    Files(box).write("/written", b"before the snapshot")
    box.snapshot(label="kept", snapshot_type="disk")
    Files(box).write("/written", b"after it")
    box.do("stop")
    return {"key": key, "sandbox": box.id, "digest": digest_of(api, "kept")}


def pack(server, notes, archive):
    [(image,)] = server.sql("SELECT image FROM variants WHERE digest = ?", notes["digest"][7:])
    (server.data / "notes.json").write_text(json.dumps(notes))
    state = [
        f"private/state/{name}"
        for name in ("airlock.db", "machines", "snapshots", f"artifacts/{image}")
    ]
    flags = ["--create", "--sparse", "--xz", "--owner=0", "--group=0", "--file", archive]
    tool(
        "tar",
        *flags,
        "-C",
        server.data,
        "--no-recursion",
        "private",
        "--recursion",
        "notes.json",
        "private/master.key",
        *state,
    )


def assert_opens(archive, folder, outside, origin):
    (folder / "data").mkdir(parents=True)
    tool("tar", "-xf", archive, "-C", folder / "data")
    notes = json.loads((folder / "data/notes.json").read_text())
    with Server(folder) as server:
        admin = server.start(*outside.flags).api
        server.api = api = admin.with_key(notes["key"])
        admin.close()
        box = api.sandbox(notes["sandbox"])
        assert (box.state(), box.info()["metadata"]) == ("stopped", {"note": "é"})
        assert digest_of(api, "kept") == notes["digest"]
        # Only policies have this word, and they are sealed by now.
        assert not any(holds(each, [b"rule_id"]) for each in server.state.glob("airlock.db*"))
        box.do("start")
        assert (Files(box).get("/from-image"), Files(box).get("/written")) == (
            b"image",
            b"after it",
        )
        assert Files(api.create(snapshot="kept")).get("/written") == b"before the snapshot"
        assert Files(api.create(template="kept")).get("/from-image") == b"image"

        link = Plugged(api, network_policy=expect(api.get(f"{box.path}/network-policy"), 200))
        assert fetch(link, origin, name=origin.alias(HOST)).status == 200
        assert origin.requests[0]["authorization"] == "Bearer kept-value"
        link.close()


@pytest.mark.main_path
@pytest.mark.parametrize("archive", RELEASES, ids=lambda each: each.name)
def test_a_releases_folder_opens(archive, tmp_path, outside, origin):
    assert_opens(archive, tmp_path, outside, origin)


@pytest.mark.slow
def test_a_new_folder_opens_elsewhere(tmp_path, outside, origin):
    server = Server(tmp_path).start()
    try:
        notes = fill(server, tmp_path)
    finally:
        server.stop()
    pack(server, notes, tmp_path / "data.tar.xz")
    assert_opens(tmp_path / "data.tar.xz", tmp_path / "elsewhere", outside, origin)
