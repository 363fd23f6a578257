"""SPACE's verbs for files."""

import base64
import os
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from guest_files import Files, b64

from client import details, expect

ODD_NAMES = [b"a b", "été".encode(), "e\u0301".encode(), b"\xff\xfe", b"a\nb", b"-rf", b"a+%41&"]


@pytest.fixture
def files(shared_sandbox):
    return Files(shared_sandbox)


@pytest.fixture
def here(files):
    path = f"/srv/{uuid.uuid4()}"
    files.call("mkdir", path=path)
    return path


@pytest.mark.main_path
def test_what_is_written_is_read_and_described(files, shared_sandbox, here):
    data = os.urandom(700_000)
    assert files.write(f"{here}/a", data) == {"bytes_written": len(data)}
    files.write(f"{here}/a", b"tail", append=True)
    shared_sandbox.sh(f"cd {here}; chmod 640 a; chown 7:8 a; touch -d @1000000000.5 a; ln -s a l")
    assert files.stat(f"{here}/a") == {
        "path": f"{here}/a",
        "name": "a",
        "file_type": "file",
        "size_bytes": len(data) + 4,
        "mode": 0o640,
        "owner_uid": 7,
        "owner_gid": 8,
        "link_count": 1,
        "modified_at": "2001-09-09T01:46:40.500Z",
        "symlink_target": None,
    }
    assert files.stat(f"{here}/l")["symlink_target"] == "a"
    assert files.stat(f"{here}/l", follow=True)["file_type"] == "file"
    assert files.stat("/dev/null")["file_type"] == "other"
    for offset, length in [(0, 1 << 24), (5, 10), (len(data), 100), (1 << 62, 1)]:
        read = files.attempt("read", path=f"{here}/l", offset=offset, length=length)
        assert (read.status_code, read.content) == (200, (data + b"tail")[offset:][:length])


def test_the_largest_write_passes_and_one_byte_more_does_not(files, here):
    assert files.write(f"{here}/a", bytes(16 << 20))["bytes_written"] == 16 << 20
    expect(files.attempt("write", path=f"{here}/a", data_base64=b64(bytes((16 << 20) + 1))), 400)
    assert files.stat(f"{here}/a")["size_bytes"] == 16 << 20


@pytest.mark.main_path
def test_folders_are_made_listed_renamed_and_removed(files, here):
    files.write(f"{here}/b/c/d", b"", parents=True)
    files.call("mkdir", path=f"{here}/a")
    files.call("mkdir", path=f"{here}/a", parents=False)
    assert files.names(here) == [f"{here}/a", f"{here}/b"]
    assert files.names(here, depth=2) == [f"{here}/{name}" for name in ("a", "b", "b/c")]
    expect(files.attempt("rename", old_path=f"{here}/a", new_path=f"{here}/b"), 409)
    expect(files.attempt("remove", path=f"{here}/b"), 409)
    files.call("rename", old_path=f"{here}/b", new_path=f"{here}/z")
    assert files.names(f"{here}/z/c") == [f"{here}/z/c/d"]
    for _ in range(2):
        files.call("remove", path=f"{here}/z", recursive=True)
    assert files.names(here) == [f"{here}/a"]


def test_a_long_listing_is_refused_rather_than_cut(files, shared_sandbox):
    shared_sandbox.sh("mkdir /dev/shm/many; cd /dev/shm/many; seq 10000 | xargs touch")
    assert len(files.names("/dev/shm/many")) == 10000
    files.write("/dev/shm/many/more", b"")
    expect(files.attempt("list", path="/dev/shm/many"), 400)
    files.call("remove", path="/dev/shm/many", recursive=True)


@pytest.mark.parametrize(
    ("verb", "body", "status"),
    [
        ("stat", {"path": "/none"}, 404),
        ("write", {"path": "/none/a", "data_base64": ""}, 404),
        ("mkdir", {"path": "/none/a", "parents": False}, 404),
        ("rename", {"old_path": "/none", "new_path": "/other"}, 404),
        ("read", {"path": "/etc", "length": 1}, 400),
        ("read", {"path": "/dev/zero", "length": 1}, 400),
        ("read", {"path": "/etc/passwd", "length": 0}, 400),
        ("read", {"path": "/etc/passwd", "length": (16 << 20) + 1}, 400),
        ("read", {"path": "/etc/passwd"}, 422),
        ("read", {"path": "/etc/shadow", "length": 1, "user": "user"}, 403),
        ("write", {"path": "/etc/passwd", "data_base64": "", "user": "user"}, 403),
        ("write", {"path": "/etc", "data_base64": ""}, 400),
        ("write", {"path": "/tmp/a", "data_base64": "!!!!"}, 400),
        ("write_batch", {"entries": [{"path": "/tmp/a", "data_base64": ""}] * 257}, 400),
        ("write_batch", {"entries": [1]}, 422),
        ("mkdir", {"path": "/etc/passwd"}, 409),
        ("list", {"path": "/etc/passwd"}, 400),
        ("list", {"path": "/", "depth": 0}, 400),
        ("remove", {"path": "/", "recursive": True}, 400),
        ("stat", {"path": "/", "user": "nobody-at-all"}, 400),
        ("stat", {"path": ""}, 400),
        ("stat", {"path": "a\tb"}, 400),
        ("stat", {"path_base64": b64(b"a\0b")}, 400),
        ("stat", {}, 422),
        ("shred", {"path": "/"}, 400),
    ],
)
def test_a_refusal_has_its_status(files, verb, body, status):
    error = expect(files.attempt(verb, **body), status)
    assert (details(error).get("resource") == "path") == (status == 404)


def test_a_user_owns_what_it_writes_and_starts_at_home(files):
    files.write("notes/a", b"1", user="user", parents=True)
    entry = files.stat("~/notes/a", user="user")
    assert (entry["path"], entry["owner_uid"]) == ("/home/user/notes/a", 1000)
    files.write("/home/user/notes/a", b"2")
    assert files.stat("/home/user/notes/a")["owner_uid"] == 1000


def test_odd_names_survive(files, shared_sandbox, here):
    for name in ODD_NAMES:
        files.call("write", path_base64=b64(here.encode() + b"/" + name), data_base64=b64(name))
    listed = [
        base64.b64decode(entry["name_base64"]) if "name_base64" in entry else entry["name"].encode()
        for entry in files.call("list", path=here)["entries"]
    ]
    seen = shared_sandbox.run(f"find {here} -type f -printf '%f\\0'").stdout.split(b"\0")[:-1]
    assert listed == sorted(seen) == sorted(ODD_NAMES)
    assert [files.get(here.encode() + b"/" + name) for name in ODD_NAMES] == ODD_NAMES
    assert files.api.get(f"{files.root}/content", params={"path": f"{here}/a b"}).content == b"a b"


def test_a_batch_stops_at_its_first_failure_and_says_how_far_it_got(files, here):
    entries = [{"path": f"{here}/{name}", "data_base64": "eA=="} for name in ("a", "b/c", "d")]
    assert (
        details(expect(files.attempt("write_batch", entries=entries), 404))["files_written"] == "1"
    )
    assert files.names(here) == [f"{here}/a"]
    assert files.call("write_batch", entries=entries, parents=True) == {"files_written": 3}


def test_an_idempotency_key_appends_and_renames_once(files, here):
    append = {"path": f"{here}/a", "data_base64": "eA==", "append": True}
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda _: files.attempt("write", key=here, **append), range(6)))
    assert {reply.status_code for reply in replies} <= {200, 409}
    assert files.call("write", key=here, **append) == {"bytes_written": 1}
    expect(files.attempt("write", key=here, **{**append, "data_base64": "eQ=="}), 409)
    for _ in range(2):
        files.call("rename", key=here, old_path=f"{here}/a", new_path=f"{here}/b")
    assert files.get(f"{here}/b") == b"x"


def test_a_reader_sees_the_old_file_or_the_new_and_never_a_mix(files, shared_sandbox, here):
    files.write(f"{here}/a", b"0" * 300_000)
    check = (
        f"import os; print(flush=True); n = 0\nwhile not os.path.exists('{here}/stop'):\n"
        f" d = open('{here}/a').read(); assert d == d[0] * 300_000; n += 1\nassert n"
    )
    reader = shared_sandbox.start(["python3", "-c", check])
    for digit in b"12345":
        files.write(f"{here}/a", bytes([digit]) * 300_000)
    files.write(f"{here}/stop", b"")
    assert reader.finish().exit_code == 0


def test_the_kernels_files_are_read_and_written_in_place(files):
    files.write("/proc/sys/vm/swappiness", b"17")
    assert files.get("/proc/sys/vm/swappiness") == b"17\n"


def test_a_full_disk_is_an_error_and_leaves_the_old_file(api):
    files = Files(api.create(resources={"disk_mib": 16}))
    files.write("/srv/a", b"old")
    too_much = bytes(24 << 20)
    for query in ({}, {"append": True}):
        assert "No space" in expect(files.put("/srv/a", too_much, **query), 412)["message"]
        assert files.get("/srv/a") == b"old"
    files.write("/srv/b", bytes(4 << 20))


def test_a_file_call_wakes_the_sandbox(sandbox):
    Files(sandbox).write("/srv/a", b"kept")
    for verb in ("pause", "suspend"):
        sandbox.do(verb)
        assert (Files(sandbox).get("/srv/a"), sandbox.state()) == (b"kept", "running")
    sandbox.do("stop")
    expect(Files(sandbox).attempt("stat", path="/"), 409)
