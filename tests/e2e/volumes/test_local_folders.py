"""Local folders, which the CLI serves."""

import os
import shutil
import signal
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, eventually, succeed, tool
from volumes import Stepper, Volume, serving


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "secret").write_text("outside")
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/f").write_text("one")
    return tmp_path / "folder"


@pytest.fixture
def box(server, shared_sandbox, folder):
    with serving(server, folder, f"{shared_sandbox.id}:/src"):
        yield shared_sandbox


def git(folder, *arguments):
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    return tool("git", *identity, "-C", folder, *arguments).decode().strip()


@pytest.fixture
def repository(folder):
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "first")
    return folder


@pytest.mark.main_path
def test_run_works_in_a_local_folder_with_a_volume_inside(server, api, folder):
    modules = Volume(api)
    flags = ["-v", f"{modules.name}:/src/modules", "-v", ".:/src", "-w", "/src"]
    script = "cat f; head -c 5M /dev/urandom >big; md5sum <big >sum; echo x >modules/m"
    assert succeed(server, "run", *flags, "sh", "-c", script, cwd=folder).stdout == b"one"
    assert tool("md5sum", input=(folder / "big").read_bytes()) == (folder / "sum").read_bytes()
    assert (os.listdir(folder / "modules"), modules.read("m")) == ([], b"x\n")


def test_a_volume_stays_at_its_path_while_the_folder_around_it_comes_and_goes(server, api, folder):
    def sees_volume(box):
        return box.run("cat /src/modules/m").stdout == b"volume"

    modules = Volume(api)
    modules.write("m", b"volume")
    parent = api.create(volume_mounts=[modules.mount("/src/modules")])
    with serving(server, folder, f"{parent.id}:/src"):
        eventually(lambda: sees_volume(parent))
        (folder / "modules").rmdir()
        eventually((folder / "modules").exists)
        eventually(lambda: sees_volume(parent))
        (child,) = parent.fork()
        with serving(server, folder, f"{child.id}:/src"):
            eventually(lambda: sees_volume(child))
            assert child.sh("cat /src/f") == "one"
    eventually(lambda: sees_volume(parent))
    assert parent.sh("ls /src") == "modules"


def test_edits_on_either_side_are_seen_on_the_other(box, folder):
    program = Stepper(box)
    program("f = os.open('/src/f', os.O_RDONLY);")
    look = "os.pread(f, 9, 0), sorted(os.listdir('/src')), os.path.exists('/src/d/new')"
    assert program(look) == ["one", ["f"], False]
    (folder / "f").write_text("two")
    (folder / "d").mkdir()
    (folder / "d/new").touch()
    eventually(lambda: program(look) == ["two", ["d", "f"], True], 5)
    (folder / "d/new").rename(folder / "f")
    assert box.sh("wc -c </src/f; echo guest >/src/d/g; chmod 700 /src/d/g") == "0"
    assert (folder / "d/g").read_text() == "guest\n"
    assert stat.S_IMODE((folder / "d/g").stat().st_mode) == 0o700


def test_the_guest_cannot_leave_the_folder(box, folder):
    (folder / "absolute").symlink_to(folder.parent / "secret")
    box.sh("cd /src; ln -s .. up; mkdir d")
    for path in ("absolute", "up/secret", "../secret"):
        assert box.run(f"cat /src/{path}").exit_code == 1
    box.run("cd /src; chmod 0 absolute; touch -h absolute; ln absolute copy; echo x >up/secret")

    # The guest still takes `d` for a folder when it has become a link out.
    program = Stepper(box)
    program("d = os.open('/src/d', os.O_RDONLY);")
    (folder / "d").rmdir()
    (folder / "d").symlink_to(folder.parent)
    assert program("os.open('secret', os.O_RDWR, dir_fd=d)") in ("ENOENT", "ESTALE")
    assert program("os.mkdir('made', dir_fd=d)") in ("ENOENT", "ESTALE")
    assert sorted(os.listdir(folder.parent)) == ["folder", "secret"]
    secret = folder.parent / "secret"
    assert (secret.read_text(), secret.stat().st_nlink) == ("outside", 1)
    assert secret.stat().st_mode & stat.S_IRUSR


def test_the_guest_makes_no_device_and_no_set_id_file(box, folder):
    (folder / "set-id").write_text("program")
    (folder / "set-id").chmod(0o4755)
    for attempt in ("mknod n c 1 3", "mknod n b 7 0", "chmod u+s f", "chmod g+s f", "ln set-id l"):
        assert b"not permitted" in box.run(f"cd /src; {attempt}").stderr, attempt
    assert Stepper(box)("os.open('/src/s', os.O_CREAT, 0o4755)") == "EPERM"
    box.run("echo mine >>/src/set-id")
    box.sh("chown 5:5 /src/f")
    assert sorted(os.listdir(folder)) == ["f", "set-id"]
    assert (folder / "set-id").read_text() == "program"
    assert (folder / "f").stat().st_uid == os.getuid()


def test_git_works_but_its_hooks_and_configuration_are_protected(box, repository):
    before = (repository / ".git/config").read_text(), os.listdir(repository / ".git/hooks")
    box.sh("cd /src; echo two >f; git checkout -qb work; git commit -qam second; git gc -q")
    assert git(repository, "log", "--format=%s", "work") == "second\nfirst"
    for attempt in (
        "echo x >.git/hooks/pre-commit",
        "git config core.fsmonitor evil",
        "echo x >>.git/config",
        "mv .git other",
        "mv .git/hooks .git/old",
        "mv f .git/config",
        "ln .git/config alias",
        "ln -s ../evil .git/commondir",
        "chmod +x .git/hooks/pre-commit.sample",
        "mkdir -p sub/.git",
        "mkdir -p made/hooks && mv made .git/modules",
    ):
        assert box.run(f"cd /src; {attempt}").exit_code != 0, attempt
    after = (repository / ".git/config").read_text(), os.listdir(repository / ".git/hooks")
    assert after == before


def test_the_guest_has_only_the_rights_of_the_clients_user(server, shared_sandbox):
    nobody = 65534
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.chown(folder, nobody, nobody)
        (folder / "roots").write_text("closed")
        (folder / "roots").chmod(0o600)
        program = shutil.copy(BUILD / "airlock", folder)
        login = {"AIRLOCK_URL": server.url, "AIRLOCK_TOKEN": server.token}
        as_nobody = {"env": login, "user": nobody, "group": nobody, "executable": program}
        with serving(server, folder, f"{shared_sandbox.id}:/src:unprotected", **as_nobody):
            assert b"Permission denied" in shared_sandbox.run("cat /src/roots").stderr
            shared_sandbox.sh(
                "cd /src && git init -q r && cd r && echo x >f && git add f && git commit -qm a"
            )
        assert (folder / "r/f").stat().st_uid == nobody


def test_the_protection_can_be_given_up(server, shared_sandbox, repository):
    with serving(server, repository, f"{shared_sandbox.id}:/src:unprotected"):
        shared_sandbox.sh("git -C /src config a.b c")
    assert git(repository, "config", "a.b") == "c"


def test_root_cannot_write_to_a_read_only_folder(server, shared_sandbox, folder):
    with serving(server, folder, f"{shared_sandbox.id}:/src:ro"):
        shared_sandbox.sh("mount -i -o remount,rw /src")
        assert b"Read-only file system" in shared_sandbox.run("echo x >/src/f").stderr
    assert (folder / "f").read_text() == "one"


def test_a_client_that_ends_unmounts_the_folder(server, shared_sandbox, folder):
    with serving(server, folder, f"{shared_sandbox.id}:/src") as client:
        assert shared_sandbox.sh("cat /src/f") == "one"
    assert client.returncode == 0
    assert shared_sandbox.sh("ls -A /src") == ""


def test_calls_fail_when_the_client_is_killed(server, sandbox, folder):
    with serving(server, folder, f"{sandbox.id}:/src") as client:
        assert sandbox.sh("cat /src/f") == "one"
        client.kill()
        assert b"not connected" in sandbox.run("cat /src/f").stderr
    with serving(server, folder, f"{sandbox.id}:/src"):
        assert sandbox.sh("cat /src/f") == "one"


@pytest.mark.slow
def test_calls_fail_when_the_client_is_silent_and_work_when_it_is_back(server, sandbox, folder):
    with serving(server, folder, f"{sandbox.id}:/src") as client:
        client.send_signal(signal.SIGSTOP)
        assert b"not connected" in sandbox.run("cat /src/f").stderr
        client.send_signal(signal.SIGCONT)
        eventually(lambda: sandbox.run("cat /src/f").stdout == b"one")


def test_open_files_survive_a_suspend_and_a_restart_of_the_server(own_server, folder):
    box = own_server.start().api.create()
    with serving(own_server, folder, f"{box.id}:/src", stderr=subprocess.PIPE) as client:
        program = Stepper(box)
        program("f = os.open('/src/f', os.O_RDWR | os.O_APPEND); os.pread(f, 9, 0)")
        box.do("suspend")
        (folder / "f").write_text("two")
        box.do("wake")
        assert program("os.write(f, b'+'); os.pread(f, 9, 0)") == "two+"
        own_server.restart()
        assert program("os.write(f, b'+'); os.pread(f, 9, 0)") == "two++"
        box.delete()
        assert client.wait() == 1
        assert b"is served no more" in client.stderr.read()


def test_a_missing_folder_is_named_before_a_sandbox_is_made(server, api, folder):
    before = api.sandbox_ids()
    for source, named in (("./absent", b"No such file"), ("./f", b"Not a directory")):
        result = server.cli("run", "--rm=false", "-v", f"{source}:/src", "true", cwd=folder)
        assert (result.returncode, named in result.stderr) == (125, True)
    assert api.sandbox_ids() == before
