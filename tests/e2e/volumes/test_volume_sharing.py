"""What programs expect of a file system, in one sandbox and between two."""

import gzip
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from guest_files import archive_of
from harness import eventually
from peers import BUILT, install_node
from volumes import Stepper


def at_once(boxes, command):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda box: box.sh(command), boxes))


@pytest.mark.main_path
def test_a_closed_file_is_whole_for_the_next_to_open_it(pair, here):
    one, other = pair
    for size in (5_000_000, 5_000_000, 100, 3_000_001):
        written = one.sh(f"head -c {size} /dev/urandom | tee {here}/f | md5sum")
        assert other.sh(f"md5sum <{here}/f") == written
        one, other = other, one


def test_names_modes_owners_and_links_are_the_same_in_both(pair, here):
    one, other = pair
    show = f"cd {here}; find . -mindepth 1 -printf '%p %y %m %U:%G %n %l\\n' | LC_ALL=C sort"
    assert other.sh(f"{show}; ls {here}/a {here}/d 2>/dev/null || :") == ""
    one.sh(
        f"cd {here}; echo x >a; chown 7:8 a; chmod 4750 a; ln a hard; ln -s /etc/passwd soft;"
        "mkdir -m 2770 d; chgrp 9 d; touch d/inner; mv d moved; mkfifo pipe; mknod null c 1 3"
    )
    expected = [
        "./a f 4750 7:8 2 ",
        "./hard f 4750 7:8 2 ",
        "./moved d 2770 0:9 2 ",
        "./moved/inner f 644 0:9 1 ",
        "./null c 644 0:0 1 ",
        "./pipe p 644 0:0 1 ",
        "./soft l 777 0:0 1 /etc/passwd",
    ]
    assert one.sh(show).splitlines() == expected
    eventually(lambda: other.sh(show).splitlines() == expected)
    assert other.run(f"cat {here}/a", user="nobody").exit_code == 1


def test_a_file_that_is_removed_or_replaced_stays_readable_where_it_is_open(pair, here):
    reader = Stepper(pair[0])
    pair[1].sh(f"cd {here}; echo old >a; echo gone >b")
    reader(f"a = os.open('{here}/a', os.O_RDONLY); b = os.open('{here}/b', os.O_RDWR);")
    pair[1].sh(f"cd {here}; echo new >c; mv c a; rm b")
    assert reader("os.write(b, b'G'); os.read(a, 9), os.pread(b, 9, 0)") == ["old\n", "Gone\n"]
    assert reader(f"open('{here}/a').read()") == "new\n"
    assert reader(f"open('{here}/b')") == "ENOENT"


ENTER_NEW_FOLDERS = """
import os, sys
top, side = sys.argv[1:]
for number in range(100):
    folder = f"{top}/{number}"
    if side == "makes":
        os.mkdir(folder)
        while not os.path.exists(f"{folder}/entered"):
            os.utime(folder)
        continue
    while str(number) not in os.listdir(top):
        pass
    os.chdir(folder)
    open("entered", "w").close()
    assert os.getcwd() == folder
"""


def test_a_folder_that_another_sandbox_is_changing_stays_a_working_folder(pair, here):
    maker = pair[0].command(["python3", "-c", ENTER_NEW_FOLDERS, here, "makes"])
    with maker.attach():
        pair[1].sh(["python3", "-c", ENTER_NEW_FOLDERS, here, "enters"])


def test_what_is_written_to_a_mapping_arrives(pair, here):
    writer = Stepper(pair[0])
    writer(f"f = os.open('{here}/m', os.O_RDWR | os.O_CREAT); os.ftruncate(f, 3 << 20);")
    writer("m = mmap.mmap(f, 0); m[2 << 20 : (2 << 20) + 5] = b'first'; m.flush()")
    assert pair[1].sh(f"tr -d '\\0' <{here}/m") == "first"
    writer("m[:4] = b'then'; m.close(); os.close(f)")
    assert pair[1].sh(f"tr -d '\\0' <{here}/m") == "thenfirst"


@pytest.mark.parametrize("lock", ["fcntl.flock", "fcntl.lockf"])
def test_a_lock_holds_between_sandboxes_and_ends_with_its_process(pair, here, lock):
    one, other = map(Stepper, pair)
    for program in (one, other):
        program(f"f = os.open('{here}/lock', os.O_RDWR | os.O_CREAT);")
    shared, exclusive = (f"{lock}(f, fcntl.LOCK_{kind} | fcntl.LOCK_NB)" for kind in ("SH", "EX"))
    assert (one(shared), other(shared)) == (None, None)
    assert other(exclusive) == "EAGAIN"
    assert one(f"{lock}(f, fcntl.LOCK_UN)") is None
    assert other(exclusive) is None
    assert one(shared) == "EAGAIN"
    other.process.post("signal", json={"signal": 9})
    assert one(f"{lock}(f, fcntl.LOCK_EX)") is None


def test_a_lock_shows_what_has_been_added_to_an_open_file(pair, here):
    one, other = map(Stepper, pair)
    for program in (one, other):
        program(f"f = os.open('{here}/f', os.O_RDWR | os.O_CREAT | os.O_APPEND);")
    locked = "fcntl.lockf(f, fcntl.LOCK_EX); {}; fcntl.lockf(f, fcntl.LOCK_UN); size"
    for step in range(1, 7):
        one(locked.format("size = os.write(f, bytes(5000))"))
        read = "os.pread(f, 1, 0); size = len(os.pread(f, 99999, 0))"
        assert other(locked.format(read)) == 5000 * step


def test_a_counter_under_a_lock_loses_no_step(pair, here):
    pair[0].sh(f"echo 0 >{here}/n")
    step = "n=$(cat n); echo $((n + 1)) >n"
    at_once(pair, f"cd {here}; for i in $(seq 40); do flock lock sh -c '{step}'; done")
    assert [box.sh(f"cat {here}/n") for box in pair] == ["80", "80"]


def test_appends_from_two_sandboxes_are_all_kept(pair, here):
    at_once(pair, f"for i in $(seq 200); do echo $$-$i-$(hostname) >>{here}/log; done")
    assert pair[0].sh(f"grep -c '^[0-9]*-[0-9]*-' {here}/log") == "400"


def test_only_one_of_two_makes_a_name(pair, here):
    made = at_once(
        pair,
        f"cd {here}; set -C; for i in $(seq 60); do if (: >f$i) 2>/dev/null; then echo f$i; fi;"
        "if mkdir d$i 2>/dev/null; then echo d$i; fi; done",
    )
    assert sorted(" ".join(made).split()) == sorted(f"{k}{i}" for k in "df" for i in range(1, 61))


SQLITE = """
import sqlite3, sys
db = sqlite3.connect(sys.argv[1], timeout=120, isolation_level=None)
db.execute("CREATE TABLE IF NOT EXISTS t (n INTEGER PRIMARY KEY, pad)")
for _ in range(40):
    db.execute("BEGIN IMMEDIATE")
    (count,) = db.execute("SELECT count(*) FROM t").fetchone()
    db.execute("INSERT INTO t VALUES (?, randomblob(3000))", (count,))
    db.execute("COMMIT")
"""


def test_sqlite_from_two_sandboxes(pair, here):
    at_once(pair, ["python3", "-c", SQLITE, f"{here}/db"])
    checker = Stepper(pair[0])
    checker(f"db = sqlite3.connect('{here}/db');")
    assert checker("db.execute('SELECT count(*), max(n) FROM t').fetchone()") == [80, 79]
    assert checker("db.execute('PRAGMA integrity_check').fetchone()") == ["ok"]


def test_sqlite_in_wal_mode_lets_one_sandbox_in_at_a_time(pair, here):
    one, other = map(Stepper, pair)
    connect = f"db = sqlite3.connect('{here}/db', timeout=0.2, isolation_level=None);"
    one(f"{connect} db.execute('PRAGMA journal_mode=WAL'); db.execute('CREATE TABLE t (n)');")
    assert one("db.execute('INSERT INTO t VALUES (1)').rowcount") == 1
    assert "OperationalError" in other(f"{connect} db.execute('INSERT INTO t VALUES (2)').rowcount")
    one("db.close()")
    assert other(f"{connect} db.execute('INSERT INTO t VALUES (3)').rowcount") == 1
    assert other("db.execute('SELECT n FROM t').fetchall()") == [[1], [3]]


# Serves the working folder in a way that pip caches.
INDEX = """
from http.server import *
class Handler(SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("Cache-Control", "max-age=3600")
        super().end_headers()
server = ThreadingHTTPServer(("127.0.0.1", 8000), Handler)
print("ready", flush=True)
server.serve_forever()
"""


@pytest.mark.slow
def test_pips_cache_from_two_sandboxes(volume, tmp_path):
    wheel = tmp_path / "shared-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr(
            "shared-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: shared\nVersion: 1\n"
        )
        archive.writestr("shared-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("shared-1.dist-info/RECORD", "")
    volume.write(f"index/{wheel.name}", wheel.read_bytes())
    boxes = [volume.sandbox() for _ in range(2)]
    for box in boxes:
        box.start(["python3", "-c", INDEX], cwd="/v/index")
    install = (
        "pip install --cache-dir /v/cache --trusted-host 127.0.0.1 --no-index -t $(mktemp -dp /v) "
        f"--disable-pip-version-check http://127.0.0.1:8000/{wheel.name}"
    )
    boxes[0].sh("mkdir /v/cache")
    at_once(boxes, install)
    assert "Using cached" in volume.sandbox().sh(install)  # which has no index to ask


@pytest.mark.slow
def test_npms_cache_from_two_sandboxes(volume):
    volume.write("node.squashfs", (BUILT / "node.squashfs").read_bytes())
    *boxes, offline = (volume.sandbox() for _ in range(3))
    for box in (*boxes, offline):
        install_node(box, "/v/node.squashfs")
    manifest = b'{"name": "shared", "version": "1.0.0"}'
    volume.write("index/p.tgz", gzip.compress(archive_of(("package/package.json", manifest))))
    for box in boxes:
        box.start(["python3", "-c", INDEX], cwd="/v/index")
    install = "cd $(mktemp -dp /v); npm i --cache /v/npm --no-audit http://127.0.0.1:8000/p.tgz"
    at_once(boxes, install)
    assert "added 1 package" in offline.sh(f"{install} --offline")
    assert "Content verified: 1 " in boxes[0].sh("npm cache verify --cache /v/npm")


def test_git_from_two_sandboxes(pair, here):
    pair[0].sh(
        f"cd {here}; git init -q --bare -b main origin; git clone -q origin first 2>/dev/null;"
        "cd first; git commit -q --allow-empty -m first; git push -q origin HEAD:main"
    )
    at_once(
        pair,
        f"set -e; cd $(mktemp -d -p {here}); git clone -q ../origin .; for i in 1 2 3; do "
        "cat /proc/sys/kernel/random/uuid >$(mktemp -p .); git add .; git commit -qm $i;"
        "until git push -q; do git pull -q --rebase; done; done",
    )
    shared = f"git -C {here}/origin"
    assert (
        pair[1].sh(f"{shared} gc -q; {shared} fsck --no-dangling && {shared} rev-list --count main")
        == "7"
    )
