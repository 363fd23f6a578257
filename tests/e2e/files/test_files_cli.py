"""cp, files and port-forward."""

import json
import os
import re
import signal
import socket
import subprocess
import tarfile
import threading
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from guest_files import archive_of
from harness import PATIENCE, airlock, eventually
from images import link
from serving import assert_echoes, serve_in
from terminal import Terminal


def tree_of(folder):
    """As the same command would show it in the guest."""
    return subprocess.run(["sh", "-c", listing(folder)], check=True, capture_output=True).stdout


def listing(folder):
    return (
        f"cd {folder}; export LC_ALL=C; find . -mindepth 1 -printf '%p %y %m %l\\n' | sort;"
        "find . -type f -printf '%p %n %Ts ' -exec sh -c 'md5sum <\"$0\"' {} \\; | sort"
    )


def quietly(server, *arguments, **options):
    """Its output. It may not even warn."""
    result = server.cli(*arguments, **options)
    assert (result.returncode, result.stderr) == (0, b"")
    return result.stdout


@pytest.mark.main_path
def test_a_tree_survives_the_way_there_and_back(server, shared_sandbox, tmp_path):
    tree = tmp_path / "tree"
    (tree / "a b/empty").mkdir(parents=True)
    for name in (b"\xff\xfe", "été".encode(), b"n" * 255, b"a:b"):
        (tree / os.fsdecode(name)).write_bytes(name * 9000)
    (tree / "a b/link").symlink_to("/etc/passwd")
    (tree / "hard").hardlink_to(tree / "a:b")
    (tree / "hard").chmod(0o751)
    quietly(server, "cp", tree, f"{shared_sandbox.id}:/srv")
    assert shared_sandbox.run(listing("/srv/tree")).stdout == tree_of(tree)
    quietly(server, "cp", f"{shared_sandbox.id}:/srv/tree", tmp_path / "back")
    assert tree_of(tmp_path / "back") == tree_of(tree)


@pytest.mark.parametrize("way", ["in", "out"])
@pytest.mark.parametrize(
    ("source", "target", "made"),
    [
        ("file", "new", "new"),
        ("file", "old", "old"),
        ("file", "there", "there/file"),
        ("file", "new/", None),
        ("file", "none/new", None),
        ("dir", "new", "new/inner"),
        ("dir/", "new/", "new/inner"),
        ("dir", "there", "there/dir/inner"),
        ("dir/.", "there", "there/inner"),
        ("dir/.", "new", "new/inner"),
        ("dir", "old", None),
        ("none", "there", None),
    ],
)
def test_it_lands_where_docker_would_put_it(
    server, shared_sandbox, tmp_path, way, source, target, made
):
    setup = "mkdir dir there; echo x >file; echo x >dir/inner; echo old >old"
    remote = f"/srv/{uuid.uuid4()}"
    shared_sandbox.sh(f"mkdir {remote}; cd {remote}; {setup}")
    subprocess.run(["sh", "-c", setup], cwd=tmp_path, check=True)
    sides = [tmp_path, f"{shared_sandbox.id}:{remote}"][:: 1 if way == "in" else -1]
    result = server.cli("cp", f"{sides[0]}/{source}", f"{sides[1]}/{target}")
    find = "grep -rlx x . | cut -c3-"
    found = (
        shared_sandbox.sh(find, cwd=remote)
        if way == "in"
        else subprocess.getoutput(f"cd {tmp_path}; {find}")
    )
    assert set(found.split()) - {"file", "dir/inner"} == ({made} if made else set())
    assert result.returncode == (0 if made else 1), result.stderr


def test_a_dash_is_tar_on_a_standard_stream(server, shared_sandbox):
    quietly(server, "cp", "-", f"{shared_sandbox.id}:/srv", input=archive_of(("dash/a", b"x")))
    packed = quietly(server, "cp", f"{shared_sandbox.id}:/srv/dash", "-")
    assert subprocess.check_output(["tar", "-xO", "dash/a"], input=packed) == b"x"


@pytest.mark.parametrize(
    "entries",
    [
        [("d/../../secret", b"bad")],
        [("OUTSIDE/secret", b"bad")],
        [("other", b"bad")],
        [("dx/a", b"bad")],
        [("d/l", link("OUTSIDE")), ("d/l/secret", b"bad")],
        [("d/l", link("../..")), ("d/l/secret", b"bad")],
        [("d", link("OUTSIDE")), ("d/secret", b"bad")],
        [("d/l", link("OUTSIDE/secret")), ("d/l", b"bad")],
        [("d/l", link("OUTSIDE")), ("d/l", {"type": tarfile.DIRTYPE, "mode": 0o777})],
        [("d/h", link("OUTSIDE/secret", tarfile.LNKTYPE)), ("d/h", b"bad")],
        [("d/l", link("OUTSIDE")), ("d/h", link("d/l/secret", tarfile.LNKTYPE))],
        [("d/disk", {"type": tarfile.BLKTYPE}), ("d/setuid", {"mode": 0o6755})],
    ],
)
def test_no_archive_leads_cp_outside_its_target(tmp_path, entries):
    """The archive is the guest's word, so a mock stands in for a server with a lying guest."""

    def placed(value):
        return value.replace("OUTSIDE", str(tmp_path)) if isinstance(value, str) else value

    entries = [
        (placed(name), what if isinstance(what, bytes) else {k: placed(v) for k, v in what.items()})
        for name, what in entries
    ]
    asked = []

    class Liar(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.command)
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            stat = b'{"entry": {"file_type": "directory"}}'
            self.wfile.write(
                b"HTTP/1.0 200 OK\r\n\r\n"
                + (stat if self.command == "POST" else archive_of(*entries))
            )

        do_POST = do_GET

    target = tmp_path / "target"
    target.mkdir()
    (tmp_path / "secret").write_text("good")
    before = (tmp_path / "secret").stat(), tmp_path.stat()
    with HTTPServer(("127.0.0.1", 0), Liar) as liar:
        threading.Thread(target=liar.serve_forever, args=[0.01]).start()
        env = {"AIRLOCK_URL": f"http://127.0.0.1:{liar.server_port}", "AIRLOCK_TOKEN": "a"}
        airlock("cp", f"sbx_{uuid.uuid4()}:/d", target, env=env)
        liar.shutdown()
    assert asked == ["POST", "GET"]
    assert ((tmp_path / "secret").stat(), tmp_path.stat()) == before
    assert {path.name for path in target.iterdir()} <= {"d"}
    assert not subprocess.check_output(["find", target, "-type", "b", "-o", "-perm", "/6000"])


def test_cp_shows_progress_and_leaves_nothing_when_interrupted(server, shared_sandbox, tmp_path):
    shared_sandbox.sh("truncate -s 4G /srv/huge; truncate -s 2M /srv/small")
    with Terminal(server, "cp", f"{shared_sandbox.id}:/srv/huge", tmp_path) as terminal:
        terminal.expect(rb"Copying [\d.]+ MiB \(\d+%\) at")
        terminal.type(b"\x03")
        assert terminal.wait() == 130
    assert list(tmp_path.iterdir()) == []
    with Terminal(server, "cp", f"{shared_sandbox.id}:/srv/small", tmp_path) as terminal:
        terminal.expect(rb"Copied 2\.0 MiB")


def test_an_upload_hears_of_a_full_disk(server, api, tmp_path):
    sandbox = api.create(resources={"disk_mib": 16})
    with (tmp_path / "a").open("wb") as file:
        file.truncate(64 << 30)
    result = server.cli("cp", tmp_path / "a", f"{sandbox.id}:/srv")
    assert (result.returncode, b"No space" in result.stderr) == (1, True)
    assert sandbox.sh("ls -A /srv") == ""


@pytest.mark.main_path
def test_the_files_commands(server, sandbox):
    def files(verb, path, *more, **options):
        return quietly(server, "files", verb, f"{sandbox.id}:{path}", *more, **options)

    files("track", "/srv", "--exclude", "*.o")
    with server.spawn_cli("files", "watch", "-r", "--json", f"{sandbox.id}:/srv") as watch:
        assert json.loads(watch.stdout.readline())["type"] == "attached"
        files("mkdir", "/srv/d")
        assert json.loads(watch.stdout.readline())["path"] == "/srv/d"
        watch.terminate()
    files("write", "/srv/d/a.o", input=b"one")
    files("write", "/srv/d/a.o", "--append", input=b"two")
    files("mv", "/srv/d/a.o", "/srv/d/\x1b[2J")
    assert files("cat", "/srv/d/\x1b[2J") == b"onetwo"
    assert re.search(rb"file +0644 +0 +6 .* /srv/d/\?\[2J\n", files("ls", "/srv", "--depth", "2"))
    assert json.loads(files("stat", "", "-u", "user"))["owner_uid"] == 1000
    files("rm", "/srv/d", "-r")
    changes = json.loads(quietly(server, "files", "changed", "--json", sandbox.id))["files"]
    assert sorted(change["path"] for change in changes) == ["d", "d/\x1b[2J"]
    quietly(server, "files", "untrack", sandbox.id)
    assert server.cli("files", "changed", sandbox.id).returncode == 1


@pytest.mark.main_path
def test_port_forward_and_the_port_commands(server, sandbox):
    serve_in(sandbox)
    with server.spawn_cli("port-forward", sandbox.id, "0:7000", "127.0.0.1::9") as forward:
        echo, dead = (int(re.search(rb":(\d+)", forward.stdout.readline())[1]) for _ in range(2))
        for size in (3 << 20, 0):
            with socket.create_connection(("127.0.0.1", echo), 60 * PATIENCE) as peer:
                assert_echoes(peer, os.urandom(size))
            sandbox.do("suspend")
        with socket.create_connection(("127.0.0.1", dead)) as peer, pytest.raises(ConnectionError):
            peer.recv(1)
        forward.send_signal(signal.SIGINT)
    assert forward.returncode == 0
    assert quietly(server, "sessions", "ls", sandbox.id).count(b"revoked") == 2

    url = quietly(server, "port", "open", sandbox.id, "8000").decode().strip()
    assert (
        eventually(lambda: subprocess.getoutput(f"curl -s --noproxy '*' {url}/until-close"))
        == "to the end"
    )
    quietly(server, "port", "close", sandbox.id, "8000")
    assert re.search(rb"8000 +closed +private", quietly(server, "port", "ls", sandbox.id))


def test_port_forward_keeps_sending_after_the_guest_has_finished(server, sandbox):
    serve_in(sandbox)
    with server.spawn_cli("port-forward", sandbox.id, "0:7100") as forwarder:
        port = int(re.search(rb":(\d+)", forwarder.stdout.readline())[1])
        with socket.create_connection(("127.0.0.1", port), 60) as peer:
            assert peer.recv(1) == b""
            peer.sendall(b"late")
        try:
            eventually(lambda: sandbox.sh("cat /srv/told") == "late")
        finally:
            forwarder.terminate()


def test_cp_does_not_follow_a_link_that_an_earlier_copy_left(server, shared_sandbox, tmp_path):
    (tmp_path / "home").mkdir()
    shared_sandbox.sh(f"ln -s {tmp_path}/home /srv/out")
    quietly(server, "cp", f"{shared_sandbox.id}:/srv/out", tmp_path)
    shared_sandbox.sh("rm /srv/out; mkdir /srv/out; touch /srv/out/.profile")
    result = server.cli("cp", f"{shared_sandbox.id}:/srv/out/.", tmp_path / "out")
    assert (b"is a link" in result.stderr, os.listdir(tmp_path / "home")) == (True, [])


def test_cp_spares_devices_and_writes_through_a_guests_link(server, shared_sandbox, tmp_path):
    box = shared_sandbox
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "file").write_text("new")
    box.sh("cd /srv; mknod null c 1 3; echo old >real; ln -s real link")
    for pair in [
        (f"{box.id}:/srv/real", tmp_path / "fifo"),
        (tmp_path / "file", f"{box.id}:/srv/null"),
    ]:
        assert b"neither a file nor a folder" in server.cli("cp", *pair).stderr
    quietly(server, "cp", tmp_path / "file", f"{box.id}:/srv/link")
    assert box.sh("cat /srv/real") == "new"
    quietly(server, "cp", f"{box.id}:~", tmp_path)
    assert (tmp_path / ".profile").exists()
