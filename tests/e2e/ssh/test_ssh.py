"""OpenSSH's own programs, and rsync, on sandboxes."""

import random
import socket
import subprocess

import httpx
import pytest
from harness import ENVIRONMENT, PATIENCE, eventually, succeed, tool, unique_name
from terminal import Terminal


class OpenSsh:
    def __init__(self, server, folder):
        self.config, self.env = folder / "config", ENVIRONMENT | server.client_env
        self.config.write_bytes(succeed(server, "ssh-config").stdout)

    def run(self, program, *arguments, **options):
        return tool(program, "-F", self.config, *arguments, env=self.env, **options)

    def attempt(self, *arguments, env=None):
        command = ["ssh", "-F", self.config, *arguments]
        env = self.env | (env or {})
        return subprocess.run(command, env=env, capture_output=True, timeout=60 * PATIENCE)


@pytest.fixture
def openssh(server, tmp_path):
    return OpenSsh(server, tmp_path)


def variables(listing):
    pairs = (item.split("=", 1) for item in listing.decode().split("\0") if item)
    own = ("SHELL", "SHLVL", "SSH_CONNECTION", "PWD", "_")
    return {name: value for name, value in pairs if name not in own}


@pytest.mark.main_path
def test_ssh_wakes_a_sandbox_and_has_the_environment_of_exec(server, api, openssh):
    name = unique_name()
    box = api.create(name=name, workdir="/srv", env={"ODD": "a #b\n'c\"", "PATH": "/opt:/bin"})
    expected = variables(box.run(["env", "-0"]).stdout)
    box.do("suspend")
    assert variables(openssh.run("ssh", f"{name}.airlock", "env -0")) == expected
    assert openssh.run("ssh", f"user@{name}.airlock", "id -un; pwd") == b"user\n/srv\n"

    result = server.cli("ssh", name, "cat; echo bad >&2; exit 3", input=b"\0\xff")
    assert (result.returncode, result.stdout, result.stderr) == (3, b"\0\xff", b"bad\n")
    assert box.sh("/bin/ss -Hltn") == ""
    eventually(lambda: box.sh("ls /dev/shm") == "")


def test_scp_sftp_and_rsync_copy_exactly(shared_sandbox, openssh, tmp_path):
    host, data = f"{shared_sandbox.id}.airlock", random.randbytes(3 << 20)
    (tmp_path / "tree/deep").mkdir(parents=True)
    (tmp_path / "tree/deep/a file").write_bytes(data)
    openssh.run("scp", "-r", tmp_path / "tree", f"{host}:~/copied")
    openssh.run("sftp", "-b-", host, input=f"get '/root/copied/deep/a file' {tmp_path}/b".encode())
    assert (tmp_path / "b").read_bytes() == data
    shell = f"ssh -F {openssh.config}"
    tool("rsync", "-ae", shell, f"{host}:/root/copied/", tmp_path / "back", env=openssh.env)
    assert (tmp_path / "back/deep/a file").read_bytes() == data


def test_ports_are_forwarded_in_both_directions(server, sandbox):
    sandbox.sh("echo served >/srv/page; python3 -m http.server -d /srv 8000 >/dev/null 2>&1 &")
    eventually(lambda: sandbox.sh("ss -Hltn"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        flags = ["-N", f"-L{port}:localhost:8000", f"-R9000:127.0.0.1:{listener.getsockname()[1]}"]
        with server.spawn_cli("ssh", *flags, sandbox.id) as tunnel:
            try:
                eventually(lambda: ":9000" in sandbox.sh("ss -Hltn"))
                assert (
                    httpx.get(f"http://127.0.0.1:{port}/page", trust_env=False).text == "served\n"
                )
                sandbox.sh(["bash", "-c", "echo back >/dev/tcp/127.0.0.1/9000"])
                with listener.accept()[0] as connection:
                    assert connection.recv(5) == b"back\n"
            finally:
                tunnel.terminate()
    eventually(lambda: sandbox.run("pgrep -x sshd").exit_code == 1)


@pytest.mark.parametrize("user", ["root", "user"])
def test_a_login_has_a_terminal(server, shared_sandbox, user):
    with Terminal(server, "ssh", "-u", user, shared_sandbox.id) as terminal:
        terminal.expect(f"{user}@".encode())
        terminal.type(b"stty size; exit 5\r")
        terminal.expect(rb"24 80")
        assert terminal.wait() == 5


def test_a_failure_names_its_cause(sandbox, openssh):
    host = f"{sandbox.id}.airlock"
    assert b"no such sandbox: absent" in openssh.attempt("absent.airlock", "true").stderr
    assert b"nobody-here" in openssh.attempt(f"nobody-here@{host}", "true").stderr
    refused = openssh.attempt(host, "true", env={"AIRLOCK_TOKEN": "wrong"})
    assert refused.returncode == 255
    assert b"API key" in refused.stderr
    sandbox.sh("rm /dev/.airlock/tools")
    assert b"stop and start it" in openssh.attempt(host, "true").stderr


def test_a_general_setting_does_not_give_the_guest_the_users_agent(
    shared_sandbox, openssh, tmp_path
):
    host, ours = f"{shared_sandbox.id}.airlock", openssh.config.read_text()
    with socket.socket(socket.AF_UNIX) as agent:
        agent.bind(str(tmp_path / "a"))
        agent.listen()
        openssh.config.write_text(f"Host *\nForwardAgent yes\n{ours}")
        env = {"SSH_AUTH_SOCK": str(tmp_path / "a")}
        assert openssh.attempt(host, "echo ${SSH_AUTH_SOCK-none}", env=env).stdout == b"none\n"


def test_a_configuration_that_names_an_agent_to_forward_is_refused(
    shared_sandbox, openssh, tmp_path
):
    (tmp_path / "ssh_config").write_text(
        f"Host *\nForwardAgent /absent\n{openssh.config.read_text()}"
    )
    script = f"mount --bind {tmp_path} /etc/ssh && ssh {shared_sandbox.id}.airlock true"
    result = subprocess.run(
        ["unshare", "-m", "sh", "-c", script], env=openssh.env, capture_output=True
    )
    assert result.returncode == 255
    assert b"would let the sandbox use your SSH agent" in result.stderr
