"""Debian's systemd as a sandbox's init."""

import pytest
from e2b_wire import Draft, E2b
from harness import eventually, unique_name
from images import Layout, imported, layer_of, link
from peers import BUILT
from volumes import Volume

UNIT = b"""[Service]
ExecStartPre=/bin/sleep 3
ExecStart=/bin/sh -c 'echo started; exec sleep infinity'
PrivateTmp=yes
"""
LATE_UNIT = layer_of(
    ("etc/systemd/system/late.service", UNIT),
    ("etc/systemd/system/multi-user.target.wants/late.service", link("../late.service")),
    ("tmp/note", b"from the image"),
)
MAIN_PID = "systemctl show --value -p MainPID late"


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    layout = Layout(tmp_path_factory.mktemp("systemd"))
    debian = layout.blob("layer.v1.tar", (BUILT / "init.tar").read_bytes())
    variables = [
        "FROM_IMAGE=yes",
        "OF_SANDBOX=image",
        "PATH=/opt/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    ]
    return layout.image(debian, LATE_UNIT, Cmd=["/sbin/init"], Env=variables)


@pytest.fixture(scope="module")
def systemd(server, image):
    return imported(server, image)


@pytest.fixture
def box(api, systemd):
    return api.create(template=systemd)


def test_its_units_are_up_when_a_create_returns(box):
    assert box.sh("systemctl is-active late") == "active"
    assert box.sh("systemctl is-system-running || systemctl --failed") == "running"
    assert box.sh("cat /tmp/note") == "from the image"


def test_its_units_see_volumes_at_a_create_and_after_a_boot(api, systemd):
    volume = Volume(api)
    box = volume.sandbox(template=systemd)
    api.succeed(f"{box.path}:mount", **volume.mount("/tmp/later"))
    append = "systemd-run --wait -q sh -c 'echo a >>/v/f; echo b >>/tmp/later/f'"
    box.sh(append)
    box.do("stop", "start")
    box.sh(append)
    assert volume.read("f") == b"a\nb\na\nb\n"


def test_its_units_survive_a_suspend_and_a_fork(box):
    pid = box.sh(MAIN_PID)
    box.do("suspend", "wake")
    [child] = box.fork()
    for each in (box, child):
        assert each.sh(MAIN_PID) == pid
        each.sh("systemctl restart late")
        log = "journalctl -u late -o cat | grep -c '^started'"
        eventually(lambda each=each, log=log: each.sh(log) == "2")
    assert box.sh("cat /etc/machine-id") != child.sh("cat /etc/machine-id")


def test_units_have_the_images_variables_and_later_the_sandboxs(api, systemd):
    box = api.create(template=systemd, env={"OF_SANDBOX": "a b", "OWN": "sandbox"})
    at_boot = box.sh(f"tr '\\0' '\\n' </proc/$({MAIN_PID})/environ").splitlines()
    assert "FROM_IMAGE=yes" in at_boot
    assert any(line.startswith("SSL_CERT_FILE=") for line in at_boot)
    later = box.sh("systemd-run -q --pipe -E OWN=unit printenv FROM_IMAGE OF_SANDBOX OWN")
    assert later.splitlines() == ["yes", "a b", "unit"]


def test_a_template_that_e2b_builds_boots_the_systemd_that_it_has(server, api, image):
    without_init, name = imported(server, image, "--init", ""), unique_name()
    with E2b(server) as e2b:
        draft = Draft(e2b, name)
        assert e2b.post(f"/v2{draft.path}", json={"fromTemplate": without_init}).is_success
        assert draft.outcome() == "ready"
        assert e2b.create(templateID=name).sh("systemctl is-active late") == "active"


def test_a_commands_id_is_the_one_that_it_sees(box):
    result = box.run("echo $$")
    assert result.only("process_started")["pid"] == int(result.stdout)


def test_a_time_out_kills_the_whole_tree(box):
    box.run("setsid sleep 4711 & su -c 'sleep 4711'", timeout="3s")
    eventually(lambda: box.run(["pgrep", "-fx", "sleep 4711"]).exit_code == 1)


def test_an_out_of_memory_kill_is_reported_and_spares_the_units(box):
    pid = box.sh(MAIN_PID)
    assert box.run(["tail", "/dev/zero"]).only("process_exited")["oom_killed"]
    assert box.sh(MAIN_PID) == pid


def test_killing_everything_spares_the_sandbox(box):
    box.run("kill -9 -1")
    assert box.sh("systemctl restart late && systemctl is-active late") == "active"


def test_the_kernel_still_loads_modules(box):
    assert box.sh("exec 3</dev/fuse && grep -c '^fuse ' /proc/modules") == "1"


def test_a_shutdown_from_inside_ends_the_machine_and_keeps_the_files(box):
    box.sh("echo kept >/tmp/note; systemctl start --no-block poweroff.target")
    eventually(lambda: box.state() != "running", 120)
    box.do("start")
    assert box.sh("cat /tmp/note; systemctl is-active late").split() == ["kept", "active"]
