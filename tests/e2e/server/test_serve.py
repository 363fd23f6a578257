"""Starting a server: its flags, its choice of VMM, and what it says when it cannot start."""

import json
import os
import shutil
import signal
import ssl
import subprocess
import tempfile
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

import httpx
import pytest
from harness import ACCEL, BUILD, ENVIRONMENT, FIRECRACKER, ROOT, VMM, airlock, status_of

NOBODY = 65534
NO_LEAK_CHECK = "export ASAN_OPTIONS=detect_leaks=0;"  # it does not work under a tracer


def fake_program(folder, name, prints):
    """A real executable, since a script could not be pinned."""
    source = f'int puts(const char *); int main(void) {{ return puts("{prints}") < 0; }}'
    subprocess.run(["cc", "-xc", "-o", folder / name, "-"], input=source.encode(), check=True)
    return folder / name


def test_a_fifo_in_the_tokens_place_is_replaced(own_server):
    own_server.data.mkdir(exist_ok=True)
    own_server.start().stop()
    (own_server.data / "token").unlink()
    os.mkfifo(own_server.data / "token")
    assert own_server.start().api.sandbox_ids() == []


def test_the_sudo_line_holds_no_password():
    env = {
        "AIRLOCK_POOL": "2",
        "AIRLOCK_REGISTRY_LOGIN": "ann:hunter2",
        "AIRLOCK_UPSTREAM_PROXY": "http://ann:hunter2@proxy.test:3128",
    }
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        arguments = [shutil.copy(BUILD / "airlock", folder), "serve"]
        result = subprocess.run(arguments, user=NOBODY, env=env, capture_output=True, text=True)
    assert "AIRLOCK_POOL=2" in result.stderr
    assert "sudo -E" in result.stderr
    assert "hunter2" not in result.stderr


def test_the_token_file_belongs_to_whoever_ran_sudo(own_server):
    own_server.data.mkdir(exist_ok=True)
    (own_server.data / "token").write_text(planted := "e2b_" + "0" * 64)
    own_server.start(env={"SUDO_UID": "1234", "SUDO_GID": "1235"})
    status = (own_server.data / "token").stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (1234, 1235, 0o600)
    assert own_server.api.sandbox_ids() == []
    assert own_server.api.with_key(planted).get("/v1/system").status_code == 401


def test_a_data_folder_that_someone_else_prepared_is_refused(own_server, tmp_path):
    (tmp_path / "private").mkdir(0o700)
    os.chown(tmp_path / "private", NOBODY, NOBODY)
    assert "is not root's alone" in own_server.refusal("--data-dir", tmp_path)


@pytest.mark.main_path
def test_flags_can_be_variables(own_server):
    api = own_server.start(env={"AIRLOCK_MAX_SANDBOXES": "0"}).api
    assert api.post("/v1/sandboxes").status_code == 503


def test_idle_connections_make_way_when_there_are_too_many(own_server):
    own_server.start(wrapper=["prlimit", "--nofile=256"])
    with ExitStack() as idle:
        for _ in range(400):
            connection = idle.enter_context(closing(HTTPConnection("127.0.0.1", own_server.port)))
            connection.request("GET", "/healthz")
            assert connection.getresponse().status == 200
        assert own_server.cli("run", "echo", "served").stdout == b"served\n"
    own_server.api.reopen()


def test_under_nohup_a_hangup_stays_ignored(own_server):
    own_server.start(wrapper=["nohup"])
    assert int(status_of(own_server.process.pid)["SigIgn"][0], 16) & 1 << signal.SIGHUP - 1


def test_other_inherited_signal_settings_are_undone(own_server):
    own_server.start(wrapper=["env", "--ignore-signal=CHLD", "--block-signal"])
    assert own_server.cli("run", "echo", "served").stdout == b"served\n"
    own_server.stop(signal.SIGTERM)


def test_without_root_it_says_what_to_type():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        program = shutil.copy(BUILD / "airlock", folder)
        arguments = [program, "serve", "--data-dir", "/it's here"]
        result = subprocess.run(arguments, user=NOBODY, env={}, capture_output=True, text=True)
    assert result.returncode == 1
    assert f"sudo {program} serve --data-dir '/it'\\''s here'" in result.stderr


def test_a_data_folder_and_a_port_have_one_server(server, own_server):
    assert "another server is using" in server.refusal()
    taken = f"127.0.0.1:{server.port}"
    assert "Address already in use" in own_server.refusal("--listen", taken)


@pytest.mark.main_path
def test_tls(own_server, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    assert "go together" in own_server.refusal("--tls-cert", cert)
    trust = ssl.create_default_context(cafile=cert)
    own_server.start("--tls-cert", cert, "--tls-key", key, verify=trust)

    assert own_server.api.create().run("head -c 2000000 /dev/zero").stdout == bytes(2000000)
    with pytest.raises(httpx.TransportError):
        httpx.get(f"http://127.0.0.1:{own_server.port}/healthz", trust_env=False)
    trusting = {"AIRLOCK_CA_FILE": str(cert)}
    assert own_server.cli("run", "echo", "hi", env=trusting).stdout == b"hi\n"
    assert b"certificate is not trusted" in own_server.cli("ls").stderr
    other_name = {**trusting, "AIRLOCK_URL": f"https://localhost:{own_server.port}"}
    assert b"hostname mismatch" in own_server.cli("ls", env=other_name).stderr


def test_auto_takes_the_best_that_works_and_says_why(own_server, tmp_path):
    too_old = ["--firecracker", fake_program(tmp_path, "old", "Firecracker v1.14.0")]
    own_server.start("--vmm", "auto", "--accel", "auto", *(too_old if VMM == "qemu" else []))
    system = own_server.api.get("/v1/system").json()
    assert system["vmm"] == VMM
    assert ("warning: cannot use firecracker on KVM: " in own_server.log()) == (VMM == "qemu")
    emulated = system["accelerator"] == "tcg"
    assert ACCEL == "tcg" or not emulated
    assert ("cannot use qemu on KVM: " in own_server.log()) == emulated
    assert ("not count as a security boundary" in own_server.log()) == emulated
    assert system["isolation"] in own_server.log()


def test_a_vmm_that_cannot_work_is_a_clear_error(own_server, tmp_path):
    assert "--vmm is auto, firecracker or qemu" in own_server.refusal("--vmm", "xen")
    assert "does not have that accelerator" in own_server.refusal(
        "--vmm", "firecracker", "--accel", "tcg"
    )
    no_firecracker = ["--vmm", "firecracker", "--accel", "auto", "--firecracker", "/nowhere"]
    assert "error: cannot use firecracker on KVM: " in own_server.refusal(*no_firecracker)
    old, words = {
        "qemu": ("QEMU emulator version 7.2.0", "is version 7.2.0, and Airlock needs 8.2 or newer"),
        "firecracker": ("Firecracker v1.14.0", "is version 1.14.0, and Airlock needs 1.16.1"),
    }[VMM]
    assert words in own_server.refusal(f"--{VMM}", fake_program(tmp_path, "old", old))


def test_a_kernel_that_does_not_boot_is_a_clear_error(own_server, tmp_path):
    (tmp_path / "kernel").write_bytes(b"not a kernel" * 1000)
    assert "prepare the template: boot: " in own_server.refusal("--kernel", tmp_path / "kernel")
    own_server.mount_loop_file()
    assert os.listdir(own_server.state / "machines") == []


def test_beyond_loopback_emulation_needs_consent(own_server):
    exposed = ["--listen", "0.0.0.0:0", "--vmm", "qemu", "--accel", "tcg"]
    assert "only with --allow-emulation" in own_server.refusal(*exposed)
    if ACCEL == "kvm":  # emulating inside the lab would take too long
        own_server.start("--listen", "0.0.0.0:0")
    else:
        own_server.start(*exposed, "--allow-emulation")
    assert "API keys cross the network in the clear" in own_server.log()


def checks_of(result):
    return {check["check"]: check for check in json.loads(result.stdout)["checks"]}


@pytest.mark.main_path
def test_doctor_says_which_isolation_is_in_force(server):
    firecracker = ["--firecracker", FIRECRACKER] if FIRECRACKER else []
    result = server.cli("doctor", "--json", "--guest-dir", ROOT / "build/guest", *firecracker)
    assert result.returncode == 0, result.stdout
    isolation = server.api.get("/v1/system").json()["isolation"]
    assert checks_of(result)["isolation"]["detail"] == f"the server uses {VMM}; {isolation}"


def test_doctor_names_what_is_missing_and_its_fix(tmp_path):
    old = fake_program(tmp_path, "qemu", "QEMU emulator version 7.2.0")
    result = airlock(
        "doctor", "--json", "--guest-dir", tmp_path, "--qemu", old, env={"PATH": "/no"}
    )
    checks = checks_of(result)
    assert result.returncode == 1
    assert (checks["guest image"]["status"], checks["qemu"]["status"]) == ("missing", "missing")
    assert "`make image`" in checks["guest image"]["detail"]
    assert "bookworm-backports" in checks["qemu"]["detail"]
    assert "releases/download/v1.18.0" in checks["firecracker"]["detail"]


@pytest.mark.parametrize(
    ("handicap", "words"),
    [
        ("mount -t tmpfs none /dev/net; exec", "--device /dev/net/tun"),
        ("mount -t tmpfs none /sys/fs/cgroup; exec", "cgroups are mounted at /sys/fs/cgroup"),
        # As a kernel does that lacks a module, it refuses the rules, which alone go by sendmsg.
        (f"{NO_LEAK_CHECK} exec strace -fo /dev/null -e inject=sendmsg:error=ENOENT", "tproxy"),
        ("exec setpriv --bounding-set -sys_admin", "--privileged"),
    ],
)
def test_a_container_that_lacks_something_is_told_before_any_build(tmp_path, handicap, words):
    def handicapped(*command):
        wrapper = ["unshare", "--mount", "sh", "-c", f'{handicap} "$@"', "sh"]
        return subprocess.run([*wrapper, *command], env=ENVIRONMENT, capture_output=True, text=True)

    for name in ("Makefile", "scripts"):
        (tmp_path / name).symlink_to(ROOT / name)
    demo = handicapped("make", "-C", tmp_path, "demo")
    assert demo.returncode != 0
    assert words in demo.stderr
    assert not Path(tmp_path / "build").exists()
    doctor = handicapped(BUILD / "airlock", "doctor", "--guest-dir", ROOT / "build/guest")
    assert any(line.startswith("missing") and words in line for line in doctor.stdout.splitlines())
