"""A process gets the same variables, trust and placeholders, however it is started."""

import uuid
from functools import partial

import pytest
from apt_mirror import install_command, mirror
from e2b_sdks import client_runner
from egress import ROOT_IN_GUEST, placeholder_rule, policy, set_policy, store_secret
from guest_files import Files
from harness import PATIENCE, eventually, succeed, unique_name
from images import FOLDER, Layout, base_layer, finish_build, imported, layer_of, link, start_build
from peers import BUILT
from registries import Origin, greeting, private
from terminal import Terminal

DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
PATH = f"/opt/tool/bin:{DEFAULT_PATH}"
# The loader hides LD_LIBRARY_PATH from sudo itself.
OF_IMAGE = {"OF_IMAGE": "image", "LD_LIBRARY_PATH": "/opt/tool/lib"}
PLAIN = {"OF_SANDBOX": uuid.uuid4().hex, "QUOTES": " 'a' \"b\" $c `d` \\ ü \\", "EMPTY": ""}
AWKWARD = {"HASH": "a#b", "TWO_LINES": "one\ntwo\n", "LONG": "x" * 8000}
OF_SANDBOX = {**PLAIN, **AWKWARD, "no.shell's name": "1"}

# It is found only through the image's PATH. Its argument is the file to report to.
REPORT = b"#!/bin/sh\ncat /proc/self/environ >$1.new && mv $1.new $1\n"
TOOL = ("opt/tool/bin/report", REPORT, {"mode": 0o755})
DOCKERFILE = """FROM seed
ENV PATH=/opt/tool/bin:$PATH OF_IMAGE=image LD_LIBRARY_PATH=/opt/tool/lib
COPY --chmod=755 report /opt/tool/bin/
COPY --chmod=755 service /etc/init.d/reporter
USER user
RUN sudo report /srv/in-build
USER root
"""
SERVICE = b"#!/bin/sh\nPATH=/sbin:/bin\n. /lib/lsb/init-functions\nreport $2\n"

E2B_CLIENT = """
import sys
from e2b import PtySize, Sandbox
box = Sandbox.connect(sys.argv[1])
box.commands.run("report /tmp/by-run", envs={"OF_IMAGE": "own"})
terminal = box.pty.create(PtySize(24, 80))
box.pty.send_stdin(terminal.pid, b"report /tmp/by-pty; exit\\n")
terminal.wait()
"""


def new_report():
    return f"/tmp/{unique_name()}"


def read_report(box, path):
    items = Files(box).get(path).decode().split("\0")[:-1]
    return dict(item.split("=", 1) for item in items)


def seen_by(box, command, **body):
    """`{}` in the command stands for a call of the image's tool."""
    path = new_report()
    box.sh(command.format(f"report {path}"), **body)
    return read_report(box, path)


def assert_complete(seen, wanted=PLAIN | AWKWARD):
    wanted = OF_IMAGE | wanted | {"NODE_EXTRA_CA_CERTS": ROOT_IN_GUEST}
    assert {name: seen.get(name) for name in wanted} == wanted
    assert seen["PATH"].startswith(PATH)
    assert seen["TOKEN"].endswith("-placeholder")


@pytest.fixture(scope="module")
def service(outside):
    return Origin(outside, "environment.test", private("Bearer real", greeting))


@pytest.fixture(scope="module")
def rule(server, service):
    return placeholder_rule(service.name, store_secret(server.api, "real", service.name))


@pytest.fixture(scope="module")
def template(server):
    name, context = unique_name(), [("report", REPORT), ("service", SERVICE)]
    build = finish_build(server.api, start_build(server.api, name, context, dockerfile=DOCKERFILE))
    assert build["state"] == "succeeded", build["log"]
    return name


def create_with(api, rule, template, *allowed):
    network = policy(rule["destination"]["exact_host"], *allowed, rules=[rule])
    return api.create(template=template, env=OF_SANDBOX, network_policy=network)


@pytest.fixture
def create(api, rule):
    return partial(create_with, api, rule)


@pytest.fixture(scope="module")
def box(server, rule, template):
    box = create_with(server.api, rule, template)
    yield box
    box.delete()


@pytest.mark.parametrize(
    ("user", "command"),
    [
        ("root", "{}"),
        ("root", "sh -lc '{}'"),
        pytest.param("user", "bash -lc '{}'", marks=pytest.mark.main_path),
        pytest.param("user", "sudo {}", marks=pytest.mark.main_path),
        ("user", "sudo -i {}"),
        ("user", "sudo -E {}"),
        ("user", "sudo su - user -c 'sudo {}'"),
        ("root", "sudo -u nobody {}"),
        ("root", "su - user -c '{}'"),
        ("root", "su user -c '{}'"),
        ("root", "runuser -l user -c '{}'"),
    ],
)
def test_every_way_in_has_the_whole_environment(box, user, command):
    assert_complete(seen_by(box, command, user=user))


def test_an_init_script_has_it(box):
    box.sh("service reporter start /tmp/by-service")
    assert_complete(read_report(box, "/tmp/by-service"))


def test_sudo_in_a_build_has_the_variables_of_the_step(box):
    assert OF_IMAGE.items() <= read_report(box, "/srv/in-build").items()


def test_the_command_lines_shell_has_it(server, box):
    with Terminal(server, "shell", box.id) as terminal:
        terminal.type(b"report /tmp/by-shell; exit\r")
        assert terminal.wait() == 0
    assert_complete(read_report(box, "/tmp/by-shell"))


def test_e2bs_commands_and_terminals_have_it(server, box, tmp_path):
    e2b_id = box.id.removeprefix("sbx_").replace("-", "")
    client_runner(server, tmp_path)(BUILT / "e2b-newest/bin/python", "-c", E2B_CLIENT, e2b_id)
    assert_complete(read_report(box, "/tmp/by-run"), PLAIN | AWKWARD | {"OF_IMAGE": "own"})
    assert_complete(read_report(box, "/tmp/by-pty"))


def test_a_secret_and_the_gateways_root_work_under_sudo_without_a_warning(box, service):
    fetch = f'curl -fsS -H "Authorization: Bearer $TOKEN" https://{service.name}/'
    result = box.run(["sudo", "sh", "-c", fetch], user="user")
    assert (result.stdout, result.stderr) == (b"hello", b"")


@pytest.mark.parametrize("command", ["bash -lc '{}'", "su user -c '{}'", "sudo -E bash -lc '{}'"])
def test_a_commands_own_variables_win_and_stay_its_own(box, command):
    own = {"OF_SANDBOX": "own", "PATH": f"/own:{PATH}", "EXTRA": "1"}
    assert own.items() <= seen_by(box, command, env=own).items()
    assert b"own" not in Files(box).get("/dev/.airlock/environment")


def test_a_login_keeps_what_its_profile_adds(box):
    seen = seen_by(box, "bash -lc '{}'", user="user")
    assert seen["PATH"] == f"{PATH}:/usr/local/games:/usr/games"


def test_sudo_takes_neither_home_nor_a_changed_value_from_its_caller(api, template):
    box = api.create(template=template, env={"HOME": "/home/user", "PYTHONPATH": "/opt/tool"})
    seen = seen_by(box, "PYTHONPATH=/tmp sudo {}", user="user")
    assert (seen["HOME"], seen["PYTHONPATH"]) == ("/root", "/opt/tool")


def test_placeholders_follow_the_policy(create, template, service, rule):
    box = create(template)
    renamed = {**rule["credential_placeholders"][0], "env": "RENAMED"}
    set_policy(box, policy(service.name, rules=[{**rule, "credential_placeholders": [renamed]}]))
    seen = seen_by(box, "su - user -c '{}'")
    assert ("TOKEN" in seen, "RENAMED" in seen) == (False, True)


@pytest.mark.parametrize("pooled", [True, False])
def test_the_variables_are_there_before_the_first_command(create, template, pooled):
    box = create("seed" if pooled else template)
    for each in box, *box.fork():
        lines = Files(each).get("/dev/.airlock/environment").decode().splitlines()
        assert f'OF_SANDBOX="{PLAIN["OF_SANDBOX"]}"' in lines
        assert any(line.startswith("TOKEN=") for line in lines)


def test_a_saved_template_keeps_nothing_of_the_sandboxs_environment(server, api, create, template):
    box, name = create(template), unique_name()
    placeholder = box.sh("sudo -i printenv TOKEN", user="user")
    box.sh(f"printf 'ADDED=kept\\nPATH={DEFAULT_PATH}\\n' >>/etc/environment")  # as in Ubuntu
    succeed(server, "template", "save", box.id, name)
    copy = api.create(template=name)
    seen = seen_by(copy, "su - user -c '{}'")
    assert not seen.keys() & {"TOKEN", *OF_SANDBOX}
    assert (seen["OF_IMAGE"], seen["ADDED"]) == ("image", "kept")
    assert seen_by(copy, "su user -c '{}'")["PATH"] == PATH
    assert copy.sh("grep -c pam_succeed_if /etc/pam.d/common-session") == "1"
    words = [placeholder, PLAIN["OF_SANDBOX"], "OF_SANDBOX", "TWO_LINES"]
    found = copy.run(["grep", "-rlF", "\n".join(words), "/etc", "/run", "/var", "/root", "/home"])
    assert (found.exit_code, found.stdout) == (1, b"")


def test_sudo_has_it_in_a_system_without_pams_shared_stacks(create, template):
    """As in Alpine, whose sudo is built without PAM."""
    box = create(template)
    box.sh("rm /etc/pam.d/common-session* /etc/pam.d/other")
    box.sh("printf '%s required pam_permit.so\\n' auth account session >/etc/pam.d/sudo")
    box.do("stop", "start")
    assert_complete(seen_by(box, "sudo {}", user="user"))


CERTIFICATE = b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
READ_HOOKS = b'for script in /etc/profile.d/*.sh; do [ -r "$script" ] && . "$script"; done\n'
FEDORA_BUNDLE = "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"
FEDORA_ANCHORS = "etc/pki/ca-trust/source/anchors"
# For each: its files, and those that must get the gateway's root.
LAYOUTS = {
    "busybox": ([], ["etc/ssl/certs/ca-certificates.crt"]),
    "alpine": (
        [
            ("etc/profile", f"export PATH={DEFAULT_PATH}\n".encode() + READ_HOOKS),
            ("etc/ssl/certs/ca-certificates.crt", CERTIFICATE),
            ("etc/ssl/cert.pem", link("certs/ca-certificates.crt")),
        ],
        ["etc/ssl/cert.pem"],
    ),
    "fedora": (
        [("etc/profile", READ_HOOKS), (FEDORA_BUNDLE, CERTIFICATE), (FEDORA_ANCHORS, FOLDER)],
        [FEDORA_BUNDLE, f"{FEDORA_ANCHORS}/airlock.crt"],
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_other_layouts_have_it(server, create, tmp_path, name):
    entries, bundles = LAYOUTS[name]
    env = {**OF_IMAGE, "PATH": PATH, "REQUESTS_CA_BUNDLE": "/opt/own.pem"}
    layer = layer_of(TOOL, ("bin/su", link("busybox")), ("opt/own.pem", CERTIFICATE), *entries)
    source = Layout(tmp_path).image(base_layer(), layer, Env=[f"{k}={v}" for k, v in env.items()])
    box = create(imported(server, source))
    for command in "sh -lc '{}'", "su - ann -c '{}'":
        assert_complete(seen_by(box, command))
    root = Files(box).get(ROOT_IN_GUEST)
    for bundle in [*bundles, "opt/own.pem"]:
        assert Files(box).get(f"/{bundle}").endswith(root)


@pytest.mark.slow
@pytest.mark.timeout(1200 * PATIENCE)
def test_sudo_cron_and_ssh_that_are_installed_later_have_it(server, create, outside, tmp_path):
    layout = Layout(tmp_path)
    debian = layout.blob("layer.v1.tar", (BUILT / "debian.tar").read_bytes())
    env = [f"{name}={value}" for name, value in {**OF_IMAGE, "PATH": PATH}.items()]
    box = create(imported(server, layout.image(debian, layer_of(TOOL), Env=env)), mirror(outside))
    install = install_command("sudo", "cron", "openssh-server")
    assert_complete(seen_by(box, f"{install} && sudo -u nobody {{}}"))

    box.sh("""set -e
        ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519
        cp ~/.ssh/id_ed25519.pub ~/.ssh/authorized_keys
        echo '* * * * * . /etc/profile; report /tmp/by-cron' | crontab -
        service ssh start && service cron start""")
    assert_complete(seen_by(box, "ssh -oStrictHostKeyChecking=no localhost {}"), PLAIN)
    eventually(lambda: box.run("test -e /tmp/by-cron").exit_code == 0, 120)
    assert_complete(read_report(box, "/tmp/by-cron"), PLAIN)
