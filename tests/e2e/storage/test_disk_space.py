"""`airlock df`, and what deleting a snapshot frees."""

import json
import os
import re
import time

import pytest
from accounts import new_client, new_key
from durable import MIB, mounted
from harness import Server, eventually, succeed, tool, unique_name
from images import finish_build, start_build

from client import expect

KINDS = ("sandboxes", "snapshots", "templates", "build_cache")
HOST = "/admin/api/v1/storage"
SIZE = r"[\d.]+ (?:B|KiB|MiB|GiB)"


def storage(api, path="/v1/storage"):
    (node,) = expect(api.get(path, params={"items": "true"}), 200)["nodes"]
    assert node["complete"]
    return node


def items(node, kind):
    return {item["id"]: item for item in node[kind]["items"]}


def frees(api):
    page = expect(api.get("/v1/snapshots", params={"measure": "true"}), 200)
    return {snapshot["id"]: snapshot["exclusive_bytes"] for snapshot in page["data"]}


def write(box, name, mib):
    box.sh(f"dd if=/dev/urandom of=/root/{name} bs=1M count={mib} oflag=direct status=none; sync")


@pytest.mark.main_path
def test_df_shows_what_holds_the_space(server, sandbox):
    write(sandbox, "data", 8)
    snapshot = sandbox.snapshot(snapshot_type="disk", ephemeral=True)
    write(sandbox, "more", 8)

    summary = succeed(server, "df").stdout.decode()
    for title in ("Sandboxes", "Snapshots", "Templates", "Build cache", "Spares", "Other"):
        assert re.search(rf"^{title} +\d+( +{SIZE}){{3}}$", summary, re.M), summary
    assert "AVAILABLE" in summary
    assert sandbox.id not in summary
    verbose = succeed(server, "df", "-v").stdout.decode()
    assert re.search(rf"^{sandbox.id} .* running .*{SIZE}$", verbose, re.M), verbose
    listing = succeed(server, "snapshot", "ls", sandbox.id).stdout.decode()
    assert re.search(rf"SIZE +FREES .*\n{snapshot} .* ready +{SIZE} +{SIZE} ", listing), listing

    (node,) = json.loads(succeed(server, "df", "-v", "--json").stdout)["nodes"]
    own = items(node, "sandboxes")[sandbox.id]
    assert own["exclusive_bytes"] >= 8 * MIB
    # The memory that it was restored from is its template's.
    assert own["shared_bytes"] >= 16 * MIB
    assert 8 * MIB <= items(node, "snapshots")[snapshot]["size_bytes"] < 16 * MIB
    sizes = [node[kind]["size_bytes"] for kind in (*KINDS, "spares", "other")]
    assert max(sizes) < node["size_bytes"] < sum(sizes)
    assert node["size_bytes"] == sum(each["counted_bytes"] for each in node["file_systems"])


def test_a_key_sees_only_its_own(server, api, stranger):
    project = unique_name()
    inside, beside = new_client(api, project=project), new_client(api, project=unique_name())
    box = inside.create()
    snapshot = box.snapshot(snapshot_type="disk", ephemeral=True)
    foreign = stranger.create()

    own = storage(inside)
    assert (list(items(own, "sandboxes")), list(items(own, "snapshots"))) == ([box.id], [snapshot])
    assert not {"spares", "other", "file_systems"} & set(own)
    assert list(items(storage(stranger), "sandboxes")) == [foreign.id]
    assert foreign.id not in items(storage(api), "sandboxes")
    assert {box.id, foreign.id} <= set(items(storage(api, HOST), "sandboxes"))

    nothing = storage(beside)
    assert nothing["sandboxes"]["size_bytes"] == nothing["snapshots"]["size_bytes"] == 0
    assert nothing["size_bytes"] == nothing["templates"]["shared_bytes"] > 0
    assert frees(beside) == {}
    expect(inside.get(HOST), 403)
    expect(inside.get("/v1/storage", params={"items": "yes"}), 400)
    key = {"AIRLOCK_TOKEN": new_key(api, project=project)["secret"], "AIRLOCK_URL": server.url}
    shown = succeed(server, "df", "-v", env=key).stdout.decode()
    assert box.id in shown
    assert not re.search(f"{foreign.id}|AVAILABLE|Spares", shown)
    assert "exclusive_bytes" not in expect(inside.get("/v1/snapshots"), 200)["data"][0]


def test_an_image_is_freed_only_with_its_last_user(api):
    project, name = new_client(api, project=unique_name()), unique_name()
    dockerfile = "FROM seed\nRUN head -c 8M /dev/urandom > /data"
    build = finish_build(project, start_build(project, name, dockerfile=dockerfile))
    assert build["state"] == "succeeded", build

    def template():
        (found,) = (each for each in storage(project)["templates"]["items"] if each["name"] == name)
        return found

    assert storage(project)["build_cache"]["size_bytes"] >= 8 * MIB
    assert storage(new_client(api, project=unique_name()))["build_cache"]["count"] == 0
    assert project.post("/v1/templates:prune").is_success
    eventually(lambda: template()["exclusive_bytes"] >= 8 * MIB)
    box = project.create(template=name)
    assert template()["exclusive_bytes"] == 0
    assert project.request("DELETE", f"/v1/templates/{name}").is_success
    assert template()["state"] == "deleted"
    box.delete()
    assert name not in [each["name"] for each in storage(project)["templates"]["items"]]


def used_bytes(folder):
    """Waits for the figure to settle, since btrfs and XFS give space back in the background."""
    readings = [None]

    def has_settled():
        time.sleep(0.5)
        tool("sync", "-f", folder)
        status = os.statvfs(folder)
        readings.append((status.f_blocks - status.f_bfree) * status.f_frsize)
        return readings[-3:] == readings[-1:] * 3

    eventually(has_settled)
    return readings[-1]


def check_what_deleting_frees(server, snapshot):
    """Returns the figure. btrfs also frees the parts of extents that no file refers to."""
    folder = server.state / "snapshots"
    before = used_bytes(folder)
    promised = frees(server.api)[snapshot]
    assert items(storage(server.api), "snapshots")[snapshot]["exclusive_bytes"] == promised
    expect(server.api.request("DELETE", f"/v1/snapshots/{snapshot}"), 204)
    eventually(lambda: not (folder / snapshot).exists())
    freed = before - used_bytes(folder)
    print(f"promised {promised / MIB:.1f} MiB, freed {freed / MIB:.1f} MiB")
    assert promised - MIB <= freed <= promised + 4 * MIB
    return promised


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "mode"), [("btrfs", "plain"), ("xfs", "plain"), ("ext4", "plain"), ("ext4", "auto")]
)
def test_deleting_a_snapshot_frees_what_was_shown(tmp_path, kind, mode):
    with mounted(tmp_path, kind, gib=8) as volume, Server(tmp_path, volume.path / "data") as server:
        box = server.start("--storage", mode, "--pool", "0").api.create()
        write(box, "kept", 32)
        write(box, "replaced", 32)
        first = box.snapshot()
        box.sh("dd if=/dev/urandom of=/root/replaced bs=1M count=24 oflag=direct conv=notrunc")
        second = box.snapshot()
        write(box, "late", 16)
        last = box.snapshot()
        heir = server.api.create(snapshot=second)
        heir.do("pause")
        box.delete()

        assert check_what_deleting_frees(server, last) >= 16 * MIB
        check_what_deleting_frees(server, first)
        # Its memory is the file that the new sandbox runs on.
        size = items(storage(server.api), "snapshots")[second]["size_bytes"]
        assert check_what_deleting_frees(server, second) < size - 16 * MIB

        host = storage(server.api, HOST)
        types = [each["type"] for each in host["file_systems"]]
        assert types == ([kind] if mode == "plain" else ["btrfs", kind])
        file_system = host["file_systems"][0]
        assert 0.6 * file_system["used_bytes"] < host["size_bytes"] <= file_system["used_bytes"]
