"""What a release has stored opens, whole, in this one."""

import hashlib
import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from accounts import ORGS, new_key
from e2b_wire import E2b
from egress import Plugged, bearer_rule, policy
from guest_files import Files
from harness import Server, eventually, holds, succeed, tool
from images import Layout, digest_of, layer_of
from loop_files import devices_of
from origins import fetch

from client import expect

RELEASES = sorted(Path(__file__).with_name("releases").glob("*.tar.xz"))
HOST = "stored.test"
STOP = 7  # the verb's number, which is part of a request's fingerprint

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
    """Leaves out the kernel, the VMM, the seed and the booted templates, for their size."""
    small = server.sql("SELECT digest FROM images WHERE size_bytes BETWEEN 1 AND 1 << 26")
    kept = {digest for (digest,) in small}
    unwanted = [each for each in server.state.glob("artifacts/*") if each.name not in kept]
    tool("rm", "-rf", *unwanted, *server.state.glob("templates/*"))
    (server.data / "notes.json").write_text(json.dumps(notes))
    if server.loop_file.exists():
        tool("sync", "-f", server.state / "storage")
        tool("fstrim", server.state / "storage")
        server.unmount_loop_file()
        eventually(lambda: not devices_of(server))
    flags = ["--create", "--sparse", "--xz", "--owner=0", "--group=0", "--file", archive]
    left_out = [f"--exclude={name}" for name in ("ballast", "token", "url")]
    tool("tar", *flags, *left_out, "-C", server.data, "notes.json", "private")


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


def digest_of_json(value):
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def add_what_e2b_stored(path, sandbox, egress, ingress):
    """Makes the rows those of a create through E2B's API, as release 0.1.0 wrote them."""
    rules = {
        "egress": {
            "default_action": "deny",
            "allow": [{"domain": HOST}, {"ip": "8.8.8.8"}],
            "deny": [],
        },
        "tls_interception": "on",
        "network_credential_rules": [],
    }
    notes = {"egress": egress, "internet": False, "ingress": ingress}
    terms = [600_000, STOP, 3_600_000, 1, notes]
    request = ["kept:default", None, {}, {}, 0, 0, 0, rules, [None, {}], terms]
    now = int(time.time() * 1000)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(
            "UPDATE sandboxes SET network_policy = ?, updated_at = ?", (json.dumps(rules), now)
        )
        db.execute("UPDATE operations SET completed_at = ?", (now,))
        lease = (sandbox, now + 600_000, json.dumps(notes))
        db.execute("INSERT INTO leases VALUES (?, 600000, ?, 'stop', 3600000, 1, ?)", lease)
        [(create, org)] = db.execute(
            "SELECT id, org_id FROM operations WHERE sandbox_id = ? AND verb = 'create'", (sandbox,)
        )
        record = (digest_of_json([org, "E2B create", "once"]), digest_of_json(request), create, now)
        db.execute("INSERT INTO replays VALUES (?, ?, ?, ?)", record)


def test_what_e2b_stored_in_the_first_release_holds(tmp_path):
    (tmp_path / "data").mkdir()
    tool("tar", "-xf", RELEASES[0].with_name("0.1.0.tar.xz"), "-C", tmp_path / "data")
    notes = json.loads((tmp_path / "data/notes.json").read_text())
    egress = {"allowOut": [HOST], "dnsServers": ["8.8.8.8"]}
    ingress = {"maskRequestHost": "inner:${PORT}", "httpsPorts": [443]}
    add_what_e2b_stored(
        tmp_path / "data/private/state/airlock.db", notes["sandbox"], egress, ingress
    )

    with Server(tmp_path) as server, E2b(server.start(), notes["key"]) as e2b:
        info = e2b.get(f"/sandboxes/{notes['sandbox']}").json()
        assert info["network"] == {"allowPublicTraffic": True, **egress, **ingress}
        assert (info["allowInternetAccess"], info["pausedRetentionSeconds"]) == (False, 3600)
        assert (info["lifecycle"]["onTimeout"], info["pauseMode"]) == ("pause", "filesystem")
        e2b.headers["Idempotency-Key"] = "once"
        repeated = e2b.create(
            templateID="kept",
            timeout=600,
            autoPause=True,
            autoPauseMemory=False,
            pausedRetentionSeconds=3600,
            allow_internet_access=False,
            network={**egress, **ingress},
        )
        assert repeated.native_id == notes["sandbox"]


@pytest.mark.slow
def test_a_new_folder_opens_elsewhere(tmp_path, outside, origin):
    server = Server(tmp_path).start()
    try:
        notes = fill(server, tmp_path)
    finally:
        server.stop()
    pack(server, notes, tmp_path / "data.tar.xz")
    assert_opens(tmp_path / "data.tar.xz", tmp_path / "elsewhere", outside, origin)
