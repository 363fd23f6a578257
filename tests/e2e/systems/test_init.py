"""Templates that boot an init of their image's, tried with BusyBox's, which starts at once."""

import pytest
from harness import refusal, succeed, unique_name
from images import FOLDER, Layout, base_layer, imported, layer_of, link

from client import expect

INIT = layer_of(
    ("sbin/init", link("/bin/busybox")),
    ("etc/inittab", b"::sysinit:/bin/sh -c 'echo $GREETING >>/boots'\n"),
    ("run", FOLDER),
)
PROCESS_1 = "ls -l /proc/1/exe | grep -o busybox"


@pytest.fixture(scope="module")
def layout(tmp_path_factory):
    return Layout(tmp_path_factory.mktemp("init"))


@pytest.fixture(scope="module")
def with_init(server, layout):
    image = layout.image(base_layer(), INIT, Cmd=["/sbin/init"], Env=["GREETING=hello"])
    return imported(server, image)


def config_of(api, name):
    return expect(api.get(f"/v1/templates/{name}"), 200)["variants"][0]["config"]


@pytest.mark.main_path
def test_an_images_command_boots_as_its_init_at_every_start(api, with_init):
    box = api.create(template=with_init)
    assert box.sh("cat /boots") == "hello"
    assert box.sh(PROCESS_1) == "busybox"
    box.do("stop", "start")
    assert box.sh("cat /boots").split() == ["hello", "hello"]


@pytest.mark.parametrize(
    ("settings", "flags", "init"),
    [
        ({"Cmd": ["/bin/sh", "-c", "exec /sbin/init"]}, [], ["/bin/sh", "-c", "exec /sbin/init"]),
        ({"Entrypoint": ["/bin/env"], "Cmd": ["/sbin/init"]}, [], ["/bin/env", "/sbin/init"]),
        ({"Cmd": ["ls", "-l", "/sbin/init"]}, [], None),
        ({"Cmd": ["sh"]}, ["--init", "/sbin/init"], ["/sbin/init"]),
        ({"Cmd": ["sh"]}, ["--start", "/sbin/init"], ["/bin/sh", "-c", "/sbin/init"]),
        ({"Cmd": ["/sbin/init"]}, ["--init", ""], None),
    ],
)
def test_what_counts_as_an_init(server, api, layout, settings, flags, init):
    name = imported(server, layout.image(base_layer(), INIT, **settings), *flags)
    assert config_of(api, name).get("init") == init


def test_an_init_that_the_image_lacks_is_refused(server, layout):
    image = layout.image(base_layer())
    said = refusal(server, "template", "import", "--init", "/sbin/init", image, unique_name())
    assert "the image has no init at /sbin/init" in said


def test_an_init_that_ends_fails_the_create_and_is_quoted(server, layout):
    script = ("boot", b"#!/bin/sh\necho no such runlevel\n", {"mode": 0o755})
    name = imported(server, layout.image(base_layer(), layer_of(script)), "--init", "/boot")
    said = server.cli("create", "--template", name).stderr.decode()
    assert "the image's init ended while it started" in said
    assert "no such runlevel" in said


def test_a_sandbox_that_has_lost_its_init_starts_without(api, with_init):
    box = api.create(template=with_init)
    box.sh("rm /sbin/init")
    box.do("stop", "start")
    assert box.sh("cat /boots; ls -d /proc/$$ >/dev/null") == "hello"


def test_a_saved_template_has_the_sandboxs_files_and_its_init(server, api, with_init):
    box = api.create(template=with_init)
    name = unique_name()
    succeed(server, "template", "save", box.id, name)
    # One boot is the sandbox's, and one the new template's. The save itself starts nothing.
    assert api.create(template=name).sh("cat /boots").split() == ["hello", "hello"]


def test_a_builds_commands_run_under_the_bases_init(server, api, with_init, tmp_path):
    name = unique_name()
    first = f"FROM {with_init}\nRUN {PROCESS_1} >/first\n"
    for text in (first, f"{first}RUN {PROCESS_1} >/second\n"):
        (tmp_path / "Dockerfile").write_text(text)
        succeed(server, "template", "build", "--init", "", "-t", name, tmp_path)
    box = api.create(template=name)
    assert box.sh("cat /first /second").split() == ["busybox", "busybox"]
    assert box.sh("cat /proc/2/comm") == "kthreadd"


def test_a_boot_forgets_the_daemons_of_the_last(api, server, layout):
    box = api.create(template=imported(server, layout.image(base_layer(), INIT)))
    box.sh("mkdir /run/d; echo 7 >/run/d/d.pid; echo 7 >/run/.d.lock")
    box.sh("touch /run/empty.pid; echo kept >/run/d/note")
    box.do("stop", "start")
    assert box.sh("cd /run; ls -A . d").split() == [".:", "d", "empty.pid", "d:", "note"]
