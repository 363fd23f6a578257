"""Names, tags, defaults and owners of templates, and when their files go."""

import json
import os
import signal

import pytest
from accounts import new_client, new_org
from egress import policy
from harness import Server, cgroups_of, eventually, refusal, status_of, succeed, unique_name
from image_registries import blob_for, reply, serve_https
from images import Layout, base_layer, digest_of, finish_build, imported, layer_of, start_build

from client import expect


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    layout = Layout(tmp_path_factory.mktemp("sources"))
    return [layout.image(base_layer(), Env=[f"VERSION={n}"]) for n in range(2)]


def version(api, template, **body):
    return api.create(template=template, **body).sh("echo $VERSION")


def is_unknown(api, template, **body):
    operation = api.operate("POST", "/v1/sandboxes", json={"template": template, **body})
    return operation["state"] == "failed"


@pytest.mark.main_path
def test_tags_move_and_digests_stay(server, api, sources):
    name = unique_name()
    pinned = succeed(server, "template", "import", sources[0], name).stdout.decode().strip()
    succeed(server, "template", "tag", name, f"{name}:old")
    succeed(server, "template", "import", sources[1], name)
    assert [version(api, each) for each in (name, f"{name}:old", pinned, pinned[:-52])] == list(
        "1000"
    )
    assert pinned[-64:-52] in succeed(server, "template", "ls").stdout.decode()

    assert "NAME@sha256:HEX" in refusal(server, "template", "rm", f"{name}@old")
    succeed(server, "template", "rm", f"{name}:old")
    assert (is_unknown(api, f"{name}:old"), is_unknown(api, pinned)) == (True, False)
    succeed(server, "template", "prune")
    variants = json.loads(succeed(server, "template", "inspect", name).stdout)["variants"]
    assert ([each["tags"] for each in variants], is_unknown(api, pinned)) == ([["latest"]], True)
    assert "no such" in refusal(server, "template", "rm", f"{name}:old")
    assert "shared" in refusal(server, "template", "rm", "seed")
    assert "server's own" in refusal(server, "template", "rm", "--shared", "seed")


def test_a_template_has_a_default_size_and_policy(server, api, sources, origin):
    name = imported(server, sources[0], "--disk", "1G")
    succeed(server, "template", "set", "--cpus", "2", "--allow", origin.name, name)
    box = api.create(template=name, resources={"memory_mib": 640})
    assert box.info()["resolved_resources"] == {"vcpu": 2, "memory_mib": 640, "disk_mib": 1024}
    box.sh(f"wget -qO- http://{origin.name}/")


def test_templates_and_builds_stay_within_their_scope(server, api, sources):
    stranger = new_client(api, new_org(api))
    shop = new_client(api, allowed_surfaces=["native"], project="shop")
    name = imported(server, sources[0])
    path = start_build(api, unique_name(), dockerfile=f"FROM {name}")
    assert (
        is_unknown(stranger, name),
        stranger.get(path).status_code,
        shop.get(path).status_code,
    ) == (True, 404, 404)
    assert [each["name"] for each in expect(stranger.get("/v1/templates"), 200)["data"]] == ["seed"]
    expect(stranger.request("PUT", "/v1/templates/mine/tags/latest", json={"source": name}), 404)
    assert (
        "no such sandbox"
        in finish_build(stranger, start_build(stranger, "a", sandbox_id=api.create().id))["error"]
    )

    assert version(shop, name) == "0"
    expect(
        shop.request("PATCH", f"/v1/templates/{name}", json={"network_policy": policy("a.test")}),
        403,
    )
    succeed(server, "template", "import", sources[1], name, env={"AIRLOCK_TOKEN": shop.key})
    assert (version(shop, name), version(api, name)) == ("1", "0")
    expect(shop.post(f"/admin/api/v1/templates/{name}/builds", json={"image": "a"}), 403)


def test_a_running_sandbox_is_saved_and_runs_on(server, api, sources):
    box = api.create(template=imported(server, sources[1]), env={"PRIVATE": "x"})
    box.start(
        """dd if=/dev/urandom of=/large bs=1M count=20
        rm /bin/tr; mv /etc/group /etc/moved; echo up; sleep 999"""
    )
    name = unique_name()
    succeed(server, "template", "save", box.id, name)
    copy = api.create(template=name)
    look = "busybox md5sum /large; ls /bin/tr /etc/group /etc/moved 2>/dev/null; echo $VERSION"
    assert (copy.sh(look), copy.sh("echo $PRIVATE")) == (box.sh(look), "")
    box.sh("ps | grep '[s]leep 999'")
    # What a create copies holds nothing of the template.
    assert (server.state / "machines" / copy.id / "disk").stat().st_blocks * 512 < 2 << 20


def test_root_in_the_guest_is_real(api):
    box = api.create()
    box.sh(
        "mount -t tmpfs none /mnt && unshare --user --map-root-user --net --mount --pid --fork id"
    )
    box.sh("mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 a /media 3<>/dev/fuse")
    box.sh("ip link add one type veth peer name two && ip link add three type bridge")
    box.sh(
        "mkdir l u w m && mount -t overlay -o lowerdir=l,upperdir=u,workdir=w a m",
        cwd="/var/lib/docker",
    )


def stored(server):
    return {
        name: sorted(os.listdir(server.state / name))
        for name in ("artifacts", "machines", "snapshots", "templates")
    }


@pytest.fixture
def fresh(tmp_path):
    with Server(tmp_path) as own:
        yield own.start()


def test_a_deleted_template_lasts_as_long_as_it_is_used(fresh, sources):
    api, before = fresh.api, stored(fresh)
    base, name = imported(fresh, sources[0]), unique_name()
    built = finish_build(
        api,
        start_build(
            api, name, dockerfile=f"FROM {base}\nRUN echo kept >/a", start_command="sleep 999"
        ),
    )
    assert digest_of(api, name) == built["content_hash"]
    fresh.restart()
    box = api.create(template=name)
    snapshot = box.snapshot(snapshot_type="disk")
    box.delete()
    succeed(fresh, "template", "rm", base, name)
    succeed(fresh, "template", "prune")
    eventually(lambda: fresh.sql("SELECT count(*) FROM images") == [(1,)])
    fresh.restart()

    box = api.create(snapshot=snapshot)
    assert box.sh("cat /a; echo $VERSION") == "kept\n0"
    box.delete()
    expect(api.request("DELETE", f"/v1/snapshots/{snapshot}"), 204)
    eventually(lambda: stored(fresh) == before)


def test_builds_that_a_crash_cuts_short_leave_nothing(fresh, outside, tmp_path):
    layout = Layout(tmp_path / "layout")
    layout.image(layer_of(("a", os.urandom(1 << 20))))

    def stall(handler):
        data = blob_for(layout, handler)
        reply(handler, 200, data, 9999)
        handler.rfile.read(len(data) > 9999)

    fresh.restart(*outside.flags)
    api, before = fresh.api, stored(fresh)
    paths = [
        start_build(api, "a", dockerfile="FROM seed\nRUN echo $((1+1))nd; sleep 999"),
        start_build(api, "b", image=f"{serve_https(outside, stall)}/a"),
    ]
    eventually(lambda: "2nd" in api.get(paths[0], params={"log_offset": 0}).json()["log"])
    eventually(lambda: fresh.sql("SELECT id FROM builds WHERE log LIKE '%2nd%'"))
    [folder] = eventually(lambda: list(fresh.state.glob("machines/imager-*")))
    imager = status_of(int((cgroups_of(folder.name)[0] / "cgroup.procs").read_text()))
    assert imager["Uid"][0] not in ("0", status_of(fresh.process.pid)["Uid"][0])
    assert (imager["Seccomp"], int(imager["CapEff"][0], 16), len(imager["NSpid"]) > 1) == (
        ["2"],
        0,
        True,
    )

    fresh.restart(how=signal.SIGKILL)
    assert [finish_build(api, path)["error"] for path in paths] == ["the server was stopped"] * 2
    assert finish_build(api, paths[0])["log"].endswith("\n2nd\n")
    eventually(lambda: api.sandbox_ids() == [])
    assert ({**stored(fresh), "artifacts": 0}, cgroups_of(folder.name)) == (
        {**before, "artifacts": 0},
        [],
    )
