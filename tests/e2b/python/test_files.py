import io
import os

import httpx
import pytest
from e2b import FileType, InvalidArgumentException, NotFoundException
from helpers import sh, unique


@pytest.fixture
def folder(sandbox):
    name = f"/home/user/{unique()}"
    assert sandbox.files.make_dir(name)
    return name


def test_write_and_read(sandbox, folder):
    data = os.urandom(3 << 20) + b"\r\n--"
    written = sandbox.files.write(f"{folder}/deep/é x.bin", io.BytesIO(data))
    assert (written.name, written.path) == ("é x.bin", f"{folder}/deep/é x.bin")
    assert sandbox.files.read(written.path, "bytes") == data
    assert b"".join(sandbox.files.read(written.path, "stream")) == data

    many = [{"path": f"{folder}/{name}", "data": name} for name in ("a", "b/c")]
    assert [each.path for each in sandbox.files.write_files(many)] == [f["path"] for f in many]
    assert sandbox.files.read(f"{folder}/b/c") == "b/c"
    sandbox.files.write(f"{folder}/packed", "x" * 9999, gzip=True)
    assert sh(sandbox, f"stat -c '%s %U' {folder}/packed") == "9999 user"


def test_names(sandbox, folder):
    sandbox.files.write(f"{folder}/sub/file", "12345", user="root")
    sh(sandbox, f"ln -s sub {folder}/link")
    assert not sandbox.files.make_dir(folder)
    listed = {entry.name: entry for entry in sandbox.files.list(folder, depth=2)}
    assert list(listed) == ["link", "sub", "file"]
    assert (listed["sub"].type, listed["link"].symlink_target) == (FileType.DIR, f"{folder}/sub")
    file = sandbox.files.get_info(f"{folder}/sub/file")
    assert (file.size, file.owner, file.mode, file.permissions) == (5, "root", 0o644, "-rw-r--r--")

    assert sandbox.files.rename(file.path, f"{folder}/new/name").path == f"{folder}/new/name"
    assert not sandbox.files.exists(file.path)
    sandbox.files.remove(folder)
    sandbox.files.remove(folder)
    assert not sandbox.files.exists(folder)


def test_mistakes(sandbox, folder):
    for attempt in (sandbox.files.read, sandbox.files.list, sandbox.files.watch_dir):
        with pytest.raises(NotFoundException):
            attempt(f"{folder}/absent")
    with pytest.raises(InvalidArgumentException):
        sandbox.files.read(folder)
    for attempt in (sandbox.files.make_dir, sandbox.files.list, sandbox.files.watch_dir):
        with pytest.raises(InvalidArgumentException):
            attempt("/etc/passwd")


def test_a_watcher_has_all_that_happened_before_it_is_asked(sandbox, folder):
    watch = sandbox.files.watch_dir(folder, recursive=True)
    sh(sandbox, "mkdir sub", cwd=folder)
    assert [(e.name, e.type.value) for e in watch.get_new_events()] == [("sub", "create")]
    sh(sandbox, "echo a >sub/a; mv sub/a b; rm b", cwd=folder)
    assert [(e.name, e.type.value) for e in watch.get_new_events()] == [
        ("sub/a", "create"),
        ("sub/a", "write"),
        ("sub/a", "rename"),
        ("b", "create"),
        ("b", "remove"),
    ]
    assert watch.get_new_events() == []
    watch.stop()


def test_signed_urls(sandbox, folder):
    path = f"{folder}/signed"
    httpx.post(sandbox.upload_url(path), files={"file": b"sent"}, timeout=60).raise_for_status()
    url = sandbox.download_url(path, use_signature_expiration=600)
    assert httpx.get(url, timeout=60).content == b"sent"
    assert httpx.get(url.replace("signed", "other")).status_code == 401
    assert httpx.post(url, files={"file": b"again"}).status_code == 401
    assert httpx.get(sandbox.download_url(path, use_signature_expiration=-9)).status_code == 401
