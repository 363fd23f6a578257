"""Volumes as the API and the CLI keep them: names, scopes, limits, and files without a sandbox."""

import json
import os
import shutil
import subprocess

import mcp_wire
import pytest
from accounts import ORGS, new_client, new_org
from guest_files import Files, archive_of
from harness import eventually, refusal, succeed, unique_name
from images import link
from volumes import Stepper, Volume

from client import expect

MIB = 1 << 20


def names_seen_by(api):
    return [volume["name"] for volume in expect(api.get("/v1/volumes"), 200)["volumes"]]


def test_a_volume_outlives_its_sandbox_and_is_erased_once_deleted(server, volume):
    box = volume.sandbox()
    box.sh("mkdir -p /v/a/b; echo result >/v/a/b/f")
    assert box.id in expect(volume.delete(), 409)["message"]
    box.do("stop")
    expect(volume.delete(), 409)
    box.delete()
    assert volume.read("/a/b/f") == b"result\n"
    expect(volume.delete(), 202)
    expect(volume.api.get(volume.path), 404)
    expect(volume.api.post("/v1/sandboxes", json={"volume_mounts": [volume.mount()]}), 404)
    eventually(lambda: not volume.folder(server).exists())


def test_a_list_comes_in_pages(stranger):
    made = [Volume(stranger).name for _ in range(3)]
    first = expect(stranger.get("/v1/volumes?limit=2"), 200)
    rest = expect(stranger.get(f"/v1/volumes?limit=2&after={first['next_after']}"), 200)
    assert [volume["name"] for volume in first["volumes"] + rest["volumes"]] == made
    assert rest["next_after"] is None


def test_a_repeated_create_makes_one_volume(stranger):
    headers = {"Idempotency-Key": "once"}
    replies = [expect(stranger.post("/v1/volumes", json={}, headers=headers), 202) for _ in "ab"]
    assert replies[0]["volume_id"] == replies[1]["volume_id"]
    assert stranger.operation(replies[0]["operation_id"])["state"] == "succeeded"
    assert names_seen_by(stranger) == [replies[0]["volume_id"]]
    expect(stranger.post("/v1/volumes", json={"name": "a"}), 202)
    expect(stranger.post("/v1/volumes", json={"name": "a"}), 409)


def test_a_scope_decides_who_sees_and_mounts_a_volume(api, stranger):
    org = new_org(api)
    whole = new_client(api, org)
    red, blue = (new_client(api, org, project=name) for name in ("red", "blue"))
    common, reds = Volume(whole, "common"), Volume(red, "reds")
    assert (names_seen_by(red), names_seen_by(blue)) == (["common", "reds"], ["common"])
    for outsider in (blue, stranger):
        expect(outsider.get(f"{reds.path}/files/content?path=f"), 404)
        expect(outsider.request("DELETE", reds.path), 404)
        expect(outsider.post("/v1/sandboxes", json={"volume_mounts": [reds.mount()]}), 404)
    assert blue.request("DELETE", common.path).status_code in (403, 404)
    expect(whole.post("/v1/sandboxes", json={"volume_mounts": [reds.mount()]}), 404)
    reds.write("f", b"red")
    box = red.create(volume_mounts=[{"volume_id": "reds", "mount": "/v"}])
    assert box.sh("cat /v/f") == "red"
    box.delete()


@pytest.mark.parametrize(
    "path", ["v", "/", "/v/", "/a/../b", "/a//b", "/proc/x", "/dev", "/a\nb", "/" + "x" * 255]
)
def test_a_bad_mount_path_is_refused(api, volume, path):
    response = api.post("/v1/sandboxes", json={"volume_mounts": [volume.mount(path)]})
    assert response.status_code == 400, response.text


def test_a_mount_that_cannot_be_made_leaves_nothing_behind(volume, sandbox):
    operation = sandbox.attempt("mount", **volume.mount("/etc/passwd"))
    assert operation["state"] == "failed"
    assert "Not a directory" in str(operation)
    assert sandbox.info()["volume_mounts"] == []
    expect(volume.delete(), 202)


def test_a_volume_in_another_keeps_its_place(api):
    outer, inner = Volume(api), Volume(api)
    inner.write("f", b"inner")
    box = api.create(volume_mounts=[inner.mount("/v/in", "read_only"), outer.mount("/v")])
    assert box.sh("touch /v/g; cat /v/in/f") == "inner"
    Files(outer).call("remove", path="in")
    eventually(lambda: Files(outer).names("/") == ["/g", "/in"])
    eventually(lambda: box.run("cat /v/in/f").stdout == b"inner")
    api.succeed(f"{box.path}:unmount", mount="/v")
    eventually(lambda: box.run("ls /v; cat /v/in/f").stdout == b"in\ninner")
    api.succeed(f"{box.path}:unmount", mount="/v/in")
    assert "fuse.airlock" not in box.sh("cat /proc/mounts")


@pytest.mark.main_path
def test_root_cannot_write_to_a_read_only_volume(volume):
    volume.write("d/f", b"data")
    box = volume.sandbox("read_only")
    box.sh("mount -i -o remount,rw /v; grep '/v fuse.airlock rw' /proc/mounts")
    for change in ("echo >>f", "touch g", "rm f", "mv f g", "chmod 0 f", "ln f g", "mkdir e"):
        assert b"Read-only file system" in box.run(f"cd /v/d; {change}").stderr, change
    assert box.sh("ls /v/d; flock -s /v/d/f cat /v/d/f") == "f\ndata"


def test_a_full_volume_is_enospc_and_can_be_emptied_or_grown(api):
    volume = Volume(api, size_mib=8)
    box, other = volume.sandbox(), volume.sandbox()
    assert box.sh("df --output=size -m /v | tail -1") == "8"
    assert b"No space left" in box.run("cat /dev/zero >/v/big").stderr
    assert 7 * MIB < volume.info()["used_bytes"] <= 8 * MIB
    for cheat in ("truncate -s 1G s", "fallocate -l 1G a", "mkdir $(seq 40)"):
        assert b"No space left" in other.run(f"cd /v; {cheat}").stderr, cheat
    assert Stepper(box)("os.truncate('/v/big', 1 << 30)") == "ENOSPC"
    assert Files(volume).put("more", bytes(MIB)).status_code == 412
    assert other.sh("head -c 20M /dev/zero | tee /tmp/f | wc -c") == str(20 * MIB)

    other.sh("rm -r /v/*")
    box.sh("head -c 7M /dev/zero >/v/a")
    expect(api.request("PATCH", volume.path, json={"size_mib": 16}), 200)
    box.sh("head -c 7M /dev/zero >/v/b")


def test_an_organisation_has_a_quota_of_volumes_and_of_their_sizes(api):
    org = new_org(api)
    client = new_client(api, org)
    quota = {"max_volumes": 2, "max_volume_mib": 100}
    expect(api.request("PUT", f"{ORGS}/{org}/quota", json=quota), 200)
    first = Volume(client, size_mib=60)
    expect(client.post("/v1/volumes", json={"size_mib": 41}), 429)
    assert Volume(client).info()["size_mib"] == 40
    expect(client.request("PATCH", first.path, json={"size_mib": 61}), 429)
    expect(client.request("PATCH", first.path, json={"size_mib": 10}), 200)
    expect(client.post("/v1/volumes", json={"size_mib": 1}), 429)
    used = expect(api.get(f"{ORGS}/{org}/quota"), 200)["used"]
    assert (used["volumes"], used["volume_mib"]) == (2, 50)


def test_files_are_managed_without_a_sandbox_and_seen_at_once_in_one(volume):
    files = Files(volume)
    box = volume.sandbox()
    assert box.sh("ls /v") == ""
    files.call("mkdir", path="a/b")
    assert files.put("a/b/f", b"one").is_success
    assert box.sh("cat /v/a/b/f") == "one"
    assert files.put("a/b/f", b"two", append=True).is_success
    files.call("rename", old_path="a/b", new_path="/c")
    assert box.sh("cat /v/c/f") == "onetwo"
    assert files.names("/", depth=2) == ["/a", "/c", "/c/f"]
    files.call("remove", path="c", recursive=True)
    eventually(lambda: box.sh("ls /v") == "a")


def test_no_link_leads_the_api_out_of_a_volume(volume):
    volume.sandbox().sh("cd /v; ln -s /etc etc; ln -s ../ledger up; ln -s ../../.. top")
    files = Files(volume)
    for path in ("etc/passwd", "up", "top/ledger", "../ledger"):
        assert volume.api.get(files.url(path)).status_code in (400, 404), path
    escaping = archive_of(("l", link("..")), ("l/ledger", b"x"))
    files.put("/", escaping, "archive")
    volume.write("still", b"works")
    assert volume.info()["used_bytes"] < MIB


def test_the_command_line(server, api, tmp_path):
    def output(*arguments, **options):
        return succeed(server, *arguments, **options).stdout.decode()

    name = unique_name()
    assert output("volume", "create", "--size", "64M", name) == f"{name}\n"
    tree = tmp_path / "tree"
    (tree / "d").mkdir(parents=True)
    (tree / "d/f").write_bytes(os.urandom(3 * MIB))
    (tree / "d/f").chmod(0o750)
    (tree / "hard").hardlink_to(tree / "d/f")
    (tree / "soft").symlink_to("d/f")
    output("cp", tree, f"@{name}:/")
    assert output("run", "-v", f"{name}:/v/:ro", "stat", "-Lc%a %h", "/v/tree/soft") == "750 2\n"
    output("cp", f"@{name}:tree", tmp_path / "back")
    subprocess.run(["diff", "-r", "--no-dereference", tree, tmp_path / "back"], check=True)

    output("files", "write", f"@{name}:draft", input=b"text")
    output("files", "mv", f"@{name}:draft", f"@{name}:note")
    assert " /note\n" in output("files", "ls", f"@{name}:")
    assert "only in a sandbox" in refusal(server, "files", "watch", f"@{name}:/")
    assert "size_mib" in refusal(server, "volume", "create", "--size", "0", "empty")
    box = output("create").strip()
    output("mount", name, f"{box}:/data")
    assert output("exec", box, "cat", "/data/note") == output("files", "cat", f"@{name}:note")
    assert json.loads(output("volume", "inspect", name))["sandbox_ids"] == [box]
    assert box in refusal(server, "volume", "rm", name)
    output("unmount", f"{box}:/data")
    output("volume", "resize", "--size", "1G", name)
    (row,) = (line for line in output("volume", "ls").splitlines() if name in line)
    assert row.split()[1:5] == ["3.0", "MiB", "1.0", "GiB"]
    assert output("volume", "rm", name) == f"{name}\n"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("data", "VOLUME:/PATH"),
        ("data:mnt", "must begin with a slash"),
        ("data:/mnt:z", "ro, rw"),
        ("missing:/mnt", "no volume 'missing'"),
        ("data:/", "on the root"),
        ("@data:/mnt", "without the @"),
        ("./src:/src", "airlock mount"),
    ],
)
def test_a_wrong_flag_names_its_fault(server, text, named):
    assert named in server.cli("create", "-v", text).stderr.decode()


def test_a_build_uses_a_volume_and_keeps_none_of_it(server, api, volume, tmp_path):
    volume.write("input", b"from the volume")
    name = unique_name()
    (tmp_path / "Dockerfile").write_text(
        "FROM seed\nRUN cp /cache/input /kept; date >/cache/made\n"
    )
    succeed(server, "template", "build", "-t", name, "-v", f"{volume.name}:/cache", tmp_path)
    assert volume.read("made")
    box = api.create(template=name)
    assert box.sh("cat /kept; ls -A /cache") == "from the volume"
    box.delete()
    succeed(server, "template", "rm", name)
    expect(volume.delete(), 202)


def test_a_volume_without_a_limit_stops_short_of_the_hosts_reserve(own_server, tmp_path):
    subprocess.run(["truncate", "-s", "450M", tmp_path / "disk"], check=True)
    subprocess.run(["mkfs.ext4", "-q", tmp_path / "disk"], check=True)
    place = tmp_path / "place"
    place.mkdir()
    subprocess.run(["mount", "-o", "loop", tmp_path / "disk", place], check=True)
    try:
        api = own_server.start("--volume-dir", place, "--disk-reserve", "300M").api
        volume = Volume(api)
        box = volume.sandbox()
        assert b"No space left" in box.run("cat /dev/zero >/v/big").stderr
        assert volume.info()["used_bytes"] > MIB
        assert shutil.disk_usage(place).free > 330 * MIB
        box.delete()
        expect(volume.delete(), 202)
        eventually(lambda: not os.listdir(place / "volumes"))
        own_server.stop()
    finally:
        subprocess.run(["umount", "--lazy", place], check=True)


def test_an_mcp_session_gets_the_volumes_that_its_settings_name(server, api, volume):
    volume.write("f", b"given")
    request = mcp_wire.run("cat /data/f; touch /data/g")
    setting = f"{volume.name}:/data:ro"
    by_stdio = succeed(server, "mcp", "-v", setting, input=mcp_wire.encoded(request)).stdout
    with mcp_wire.client_of(server) as http:
        mcp_wire.begin(http)
        by_http = mcp_wire.post(http, request, query=f"?volume={setting}").content
    for reply in (by_stdio, by_http):
        assert b"given" in reply
        assert b"Read-only file system" in reply
