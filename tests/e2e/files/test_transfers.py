"""Files and archives as streams."""

import hashlib
import io
import os
import random
import socket
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import pytest
from guest_files import Files, archive_of
from harness import PATIENCE, eventually, status_of

from client import expect

MIB = 1 << 20
DATA = random.Random(1).randbytes(3 * MIB)
MARKER = b"\xff\x00\xff\xff\xff\xff\xffairlock\x00\xfe"  # src/wire/frame.h


@pytest.fixture(scope="module")
def files(shared_sandbox):
    files = Files(shared_sandbox)
    assert expect(files.put("/srv/data", DATA), 200)["entry"]["size_bytes"] == len(DATA)
    return files


def raw_request(server, method, target, *fields):
    peer = socket.create_connection(("127.0.0.1", server.port), 60 * PATIENCE)
    lines = [f"{method} {target} HTTP/1.1", "Host: a", f"Authorization: Bearer {server.token}"]
    peer.sendall("\r\n".join([*lines, *fields, "", ""]).encode())
    return peer


@pytest.mark.main_path
@pytest.mark.parametrize("data", [b"", b"x", (MARKER + bytes(16)) * 40, DATA], ids=len)
def test_bytes_of_unknown_length_arrive_whole(files, shared_sandbox, data):
    pieces = (data[at : at + 70_001] for at in range(0, len(data), 70_001))
    entry = expect(files.put("/srv/new/a", pieces, parents=True, mode=751), 200)["entry"]
    assert (entry["size_bytes"], entry["mode"]) == (len(data), 0o751)
    assert shared_sandbox.sh("md5sum </srv/new/a")[:32] == hashlib.md5(data).hexdigest()
    assert files.get("/srv/new/a") == data


@pytest.mark.parametrize("folder", ["/srv/large", "/dev/shm/large"])
def test_large_files_arrive_whole_with_or_without_direct_writes(files, shared_sandbox, folder):
    data = random.Random(2).randbytes(6 * MIB + 12_345)
    expect(files.put(f"{folder}/a", data, parents=True), 200)
    expect(files.put(folder, archive_of(("b", data), ("c", data[: 5 * MIB])), "archive"), 200)
    sums = shared_sandbox.sh(f"md5sum {folder}/[abc] | cut -c-32; rm -r {folder}").split()
    assert sums == [hashlib.md5(each).hexdigest() for each in (data, data, data[: 5 * MIB])]


@pytest.mark.parametrize(
    ("asked", "status", "part"),
    [
        ("bytes=0-0", 206, slice(1)),
        ("bytes=1000-2000000", 206, slice(1000, 2000001)),
        ("bytes=3000000-", 206, slice(3000000, None)),
        ("bytes=3000000-99999999", 206, slice(3000000, None)),
        ("bytes=-5", 206, slice(-5, None)),
        ("bytes=0-1,5-6", 200, slice(None)),
        ("lines=1-2", 200, slice(None)),
    ],
)
def test_ranges(files, asked, status, part):
    reply = files.api.get(files.url("/srv/data"), headers={"Range": asked})
    first, end, _ = part.indices(len(DATA))
    assert (reply.status_code, reply.content) == (status, DATA[part])
    wanted = f"bytes {first}-{end - 1}/{len(DATA)}" if status == 206 else None
    assert reply.headers.get("content-range") == wanted


def test_a_download_resumes_only_if_the_file_is_the_same(files):
    files.write("/srv/changing", b"first")
    url = files.url("/srv/changing")
    head = files.api.request("HEAD", url)
    assert (head.headers["content-length"], head.content) == ("5", b"")
    resume = {"Range": "bytes=2-", "If-Range": head.headers["etag"]}
    assert files.api.get(url, headers=resume).content == b"rst"
    files.write("/srv/changing", b"other")
    assert files.api.get(url, headers=resume).content == b"other"
    assert expect(files.api.get(url, headers={"Range": "bytes=5-"}), 416)


def test_an_upload_that_breaks_off_leaves_nothing(server, files, shared_sandbox):
    files.write("/srv/broken/a", b"old", parents=True)

    def contents():
        return shared_sandbox.sh("cd /srv/broken; ls -A | wc -l; find -type f | xargs cat | wc -c")

    target = files.url("/srv/broken/a")
    with raw_request(server, "PUT", target, f"Content-Length: {MIB}") as peer:
        peer.sendall(bytes(MIB // 2))
        eventually(lambda: contents() != "1\n3")
    eventually(lambda: contents() == "1\n3")
    assert files.get("/srv/broken/a") == b"old"


def test_a_doomed_upload_is_refused_before_its_body(server, files):
    fields = ["Content-Length: 99999999999", "Expect: 100-continue"]
    with raw_request(server, "PUT", files.url("/none/a"), *fields) as peer:
        assert peer.recv(12) == b"HTTP/1.1 404"
    with raw_request(server, "PUT", files.url("/srv/a"), *fields) as peer:
        assert peer.recv(12) == b"HTTP/1.1 100"


@pytest.mark.main_path
def test_a_tree_goes_in_and_comes_out_as_tar(files):
    long_name, odd = "d/" + "n" * 200, os.fsdecode(b"d/\xff \xc3\xa9")
    sent = archive_of(
        ("d", {"type": tarfile.DIRTYPE, "mode": 0o750, "uid": 3_000_000}),
        ("d/a", DATA),
        ("d/hard", {"type": tarfile.LNKTYPE, "linkname": "d/a"}),
        ("d/link", {"type": tarfile.SYMTYPE, "linkname": "/" + "t" * 300, "mode": 0o777}),
        (long_name, {"mode": 0o4755, "mtime": 1234567890}),
        ("d/pipe", {"type": tarfile.FIFOTYPE}),
        (odd, b"odd"),
    )
    expect(files.put("/srv/tree", sent, "archive", parents=True, keep_owners=True), 200)

    def described(data):
        with tarfile.open(fileobj=io.BytesIO(data)) as tar:
            return [
                (
                    m.name,
                    m.type,
                    m.mode,
                    m.uid,
                    m.mtime,
                    m.linkname,
                    m.isreg() and tar.extractfile(m).read(),
                )
                for m in tar
            ]

    assert described(files.get("/srv/tree/d", "archive")) == described(sent)
    assert described(files.get("/srv/tree/d/.", "archive"))[1][0] == "./a"


@pytest.mark.parametrize(
    "bad",
    [b"not tar" * 100, archive_of(("a", DATA))[:MIB], archive_of(("../a", b"x"))],
    ids=["junk", "cut", "dots"],
)
def test_a_bad_archive_is_refused(files, bad):
    expect(files.put("/srv/bad", bad, "archive", parents=True), 400)
    assert files.names("/srv/bad") == []


def test_an_archive_that_fails_halfway_does_not_look_whole(files, shared_sandbox):
    shared_sandbox.sh("mkdir /srv/half; cd /srv/half; cp ../data a; touch b; chmod 600 b")
    with pytest.raises(httpx.RemoteProtocolError):
        files.get("/srv/half", "archive", user="user")


def test_stalled_streams_delay_no_other(server, sandbox):
    files = Files(sandbox)
    sandbox.sh("truncate -s 4G /srv/huge")
    flood = sandbox.command("yes")
    before = int(status_of(server.process.pid)["VmRSS"][0])
    with ExitStack() as stalled:
        for index in range(4):
            reader = stalled.enter_context(raw_request(server, "GET", files.url("/srv/huge")))
            assert reader.recv(12) == b"HTTP/1.1 200"
            writer = raw_request(server, "PUT", files.url(f"/srv/{index}"), "Content-Length: 99")
            stalled.enter_context(writer).sendall(b"slow")
        stalled.enter_context(flood.open())
        expect(files.put("/srv/a", DATA), 200)
        assert (files.get("/srv/a"), sandbox.sh("echo hi")) == (DATA, "hi")
        assert int(status_of(server.process.pid)["VmRSS"][0]) - before < 64 << 10


def test_transfers_carry_on_across_a_pause_and_a_fork(sandbox):
    files = Files(sandbox)

    def pieces():
        for step in [lambda: sandbox.do("pause", "resume")] * 2 + [sandbox.fork]:
            yield DATA * 3
            step()

    expect(files.put("/srv/a", pieces()), 200)
    with sandbox.api.http.stream("GET", files.url("/srv/a")) as response:
        body = response.iter_bytes()
        first = next(body)
        sandbox.do("pause", "resume")
        sandbox.snapshot()
        assert first + b"".join(body) == DATA * 9
    for name in sandbox.api.snapshot_ids(sandbox.path):
        sandbox.api.request("DELETE", f"/v1/snapshots/{name}")


def test_a_download_that_a_suspend_cuts_does_not_look_whole(sandbox):
    sandbox.sh("truncate -s 1G /srv/huge")
    with sandbox.api.http.stream("GET", Files(sandbox).url("/srv/huge")) as response:
        sandbox.do("suspend")
        with pytest.raises(httpx.RemoteProtocolError):
            response.read()
    eventually(lambda: sandbox.sh("ls -l /proc/*/fd/ 2>/dev/null | grep -c huge || :") == "0")


def test_a_sandbox_that_is_saved_during_downloads_wakes(sandbox):
    def download():
        url = Files(sandbox).url("/srv/huge")
        with suppress(httpx.HTTPError), sandbox.api.http.stream("GET", url) as response:
            for _ in response.iter_raw():
                pass

    def count_readers():
        return int(sandbox.sh("ls -l /proc/*/fd/ 2>/dev/null | grep -c huge || :"))

    sandbox.sh("truncate -s 1T /srv/huge")
    for _ in range(8):
        with ThreadPoolExecutor(6) as pool:
            for _ in range(6):
                pool.submit(download)
            eventually(lambda: count_readers() == 6)
            sandbox.do("suspend")
        assert sandbox.sh("echo awake") == "awake"


@pytest.mark.parametrize("query", [{"append": True}, {"user": "nobody"}])
def test_a_write_in_place_that_is_dropped_costs_nothing(server, files, shared_sandbox, query):
    shared_sandbox.sh("echo one >/tmp/shared; chmod 666 /tmp/shared")

    def holders():
        return shared_sandbox.sh("ls -l /proc/*/fd/ 2>/dev/null | grep -c /tmp/shared || :")

    with raw_request(server, "PUT", files.url("/tmp/shared", **query), "Content-Length: 9") as peer:
        peer.sendall(b"ab")
        eventually(lambda: holders() != "0")
        shared_sandbox.sh("echo two >>/tmp/shared")
    eventually(lambda: holders() == "0")
    assert files.get("/tmp/shared") == b"one\ntwo\n"


def test_an_archive_outlives_its_files_but_not_its_reader(files, shared_sandbox):
    shared_sandbox.sh("mkdir /srv/v; cd /srv/v; truncate -s 99M a; touch b c")
    with files.api.http.stream("GET", files.url("/srv/v", "archive")) as response:
        shared_sandbox.sh("rm /srv/v/b")
        with tarfile.open(fileobj=io.BytesIO(response.read())) as tar:
            assert tar.getnames() == ["v", "v/a", "v/c"]
    shared_sandbox.sh("truncate -s 9T /srv/v/a")
    with files.api.http.stream("GET", files.url("/srv/v", "archive")) as response:
        next(response.iter_raw())
    eventually(lambda: shared_sandbox.sh("ls -l /proc/*/fd/ 2>&1 | grep -c /srv/v/a || :") == "0")


@pytest.mark.slow
@pytest.mark.timeout(1800 * PATIENCE)
def test_a_gibibyte_goes_each_way_in_flat_memory(server, sandbox):
    files, sent, received, resident = Files(sandbox), hashlib.md5(), hashlib.md5(), []

    def note(digest, piece):
        digest.update(piece)
        resident.append(int(status_of(server.process.pid)["VmRSS"][0]))
        return piece

    expect(files.put("/srv/a", (note(sent, os.urandom(MIB)) for _ in range(1024))), 200)
    with sandbox.api.http.stream("GET", files.url("/srv/a")) as response:
        for piece in response.iter_bytes(MIB):
            note(received, piece)
    assert received.digest() == sent.digest()
    assert max(resident) - resident[0] < 32 << 10
