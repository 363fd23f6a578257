"""Change tracking, and watches."""

from datetime import UTC, datetime, timedelta, timezone

import pytest
from guest_files import Files
from harness import PATIENCE, eventually

from client import Session, expect


def changed(files, **body):
    reply = files.call("modified", **body)
    return {entry["path"]: entry["kinds"] for entry in reply["files"]}, reply


def until(events, kind, path=None):
    """The (kind, path) of each file event up to that one, or up to an event of that type."""
    seen = []
    for event in events:
        if event["type"] == "file_event":
            seen.append((event["kind"], event["path"]))
        if (kind, path) in seen or event["type"] == kind:
            return seen
    raise AssertionError(seen)


@pytest.mark.main_path
def test_tracking_reports_each_change_once_after_its_cursor(sandbox):
    files = Files(sandbox)
    assert not changed(files)[1]["monitoring_enabled"]
    sandbox.sh("cd /root; touch old gone moved")
    assert files.call("changes_enable", exclude_globs=["*.log"])["monitoring_enabled"]
    sandbox.sh("mkdir -p a/b .git; echo >a/b/new; rm gone; mv moved there; touch .git/x a/x.log")
    files.write("old", b"new")
    found, reply = changed(files)
    assert set(found) == {"a", "a/b", "a/b/new", "gone", "moved", "there", "old"}
    assert (found["gone"], found["moved"], found["old"]) == (["removed"], ["renamed"], ["modified"])
    assert (reply["files"][0]["root"], reply["overflowed"]) == ("/root", False)

    sandbox.do("suspend")
    (child,) = sandbox.fork()
    child.sh("chmod 600 there")
    assert list(changed(Files(child), cursor=reply["cursor"])[0]) == ["there"]
    assert changed(files, cursor=reply["cursor"])[0] == {}
    assert changed(files, window_seconds=3600)[0] == found
    soon = (datetime.now(UTC) + timedelta(hours=1)).astimezone(timezone(timedelta(hours=-8)))
    assert changed(files, since=soon.isoformat())[0] == {}
    files.call("changes_disable")
    assert not changed(files)[1]["monitoring_enabled"]


def test_tracking_keeps_to_its_roots_and_says_when_it_has_overflowed(sandbox):
    files = Files(sandbox)
    files.call("changes_enable", roots=["/srv", "/dev/shm"], include_globs=["**/*.c"])
    sandbox.sh("touch /srv/a.c /srv/a.o /root/b.c")
    found, reply = changed(files)
    assert list(found) == ["a.c"]
    sandbox.sh("cd /dev/shm; seq -f %g.c 10001 | xargs touch")
    assert changed(files, cursor=reply["cursor"])[1]["overflowed"]


@pytest.mark.parametrize(
    ("verb", "body", "status"),
    [
        ("changes_enable", {"enabled": False}, 400),
        ("changes_enable", {"roots": ["/none"]}, 404),
        ("changes_enable", {"roots": [1]}, 422),
        ("modified", {"cursor": "1", "window_seconds": 1}, 400),
        ("modified", {"cursor": "x"}, 400),
        ("modified", {"since": "yesterday"}, 400),
    ],
)
def test_a_refusal_has_its_status(shared_sandbox, verb, body, status):
    expect(Files(shared_sandbox).attempt(verb, **body), status)


@pytest.mark.main_path
def test_a_recursive_watch_follows_new_and_moved_folders(sandbox):
    watch = Session(sandbox, "file-watch", path="/srv", recursive=True)
    with watch.attach() as events:
        assert next(events)["type"] == "attached"
        sandbox.sh("mkdir -p /srv/a/b; touch /srv/a/b/c")
        until(events, "created", "/srv/a/b/c")
        sandbox.sh("mv /srv/a /srv/z")
        assert ("renamed", "/srv/a") in until(events, "created", "/srv/z/b/c")
        Files(sandbox).write("/srv/z/b/c", b"x")
        sandbox.sh("chmod 600 /srv/z/b/c; rm /srv/z/b/c")
        kinds = ["modified", "chmod", "removed"]
        assert until(events, "removed", "/srv/z/b/c") == [(kind, "/srv/z/b/c") for kind in kinds]
    with watch.attach(41) as events:
        resync = [next(events), next(events)][1]
        assert (resync["reason"], resync["id"]) == ("cursor_replay_unavailable", 42)
        sandbox.sh("rm -r /srv")
        assert list(events)[-1] == {"type": "closed", "reason": "backend_closed"}


def test_a_plain_watch_stays_in_its_folder(shared_sandbox):
    shared_sandbox.sh("mkdir -p /srv/inner")
    with Session(shared_sandbox, "file-watch", path="/srv").socket() as watch:
        watch.until("attached")
        shared_sandbox.sh("mkdir /srv/inner/a /srv/b")
        assert watch.until("file_event")["path"] == "/srv/b"
    with Session(shared_sandbox, "file-watch", path="/none").attach() as events:
        assert "No such file" in list(events)[1]["message"]


def test_a_watch_lets_its_sandbox_sleep_and_starts_again_when_it_wakes(api):
    sandbox = api.create(idle_timeout=f"{2 * PATIENCE}s")
    with Session(sandbox, "file-watch", path="/srv").attach() as events:
        eventually(lambda: sandbox.state() == "suspended")
        sandbox.start("echo; sleep 999")
        until(events, "resync_required")
        sandbox.sh("mkdir /srv/a")
        assert until(events, "created", "/srv/a") == [("created", "/srv/a")]


def test_a_watch_on_one_file_outlives_its_replacement(shared_sandbox):
    files = Files(shared_sandbox)
    files.write("/srv/lone", b"0")
    with Session(shared_sandbox, "file-watch", path="/srv/lone").socket() as watch:
        watch.until("attached")
        for data in (b"1", b"2"):
            files.write("/srv/other", data)
            files.write("/srv/lone", data)
            event = watch.until("file_event")
            assert (event["path"], event["kind"]) == ("/srv/lone", "modified")
