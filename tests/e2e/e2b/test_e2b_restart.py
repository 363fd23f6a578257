"""What E2B's clients have begun outlasts the server, within bounds."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from accounts import new_key, new_org, revoke
from e2b_wire import Draft, E2b, refusal
from guest_files import archive_of
from harness import eventually


@pytest.fixture
def e2b(own_server):
    with E2b(own_server.start()) as client:
        yield client


def send(client, url, name):
    return client.put(url, content=archive_of((name, f"in {name}".encode())))


def test_a_draft_and_its_uploads_survive_a_crash(own_server, e2b):
    draft = Draft(e2b, "kept", tags=["one"], memoryMB=640)
    early, late = draft.offer("early"), draft.offer("late")
    assert send(e2b, early["url"], "early").status_code == 200

    own_server.restart(how=signal.SIGKILL)
    assert draft.status() == "waiting"
    assert (draft.offer("early"), draft.offer("late")) == ({**early, "present": True}, late)
    assert "have not been uploaded" in refusal(draft.start("early", "late"), 400)
    assert send(e2b, late["url"], "late").status_code == 200
    with ThreadPoolExecutor(4) as pool:
        starts = pool.map(lambda _: draft.start("early", "late").status_code, range(4))
    assert sorted(starts) == [202, 404, 404, 404]
    assert draft.outcome() == "ready"
    made = e2b.create(templateID="kept:one")
    assert (made.sh("cat /early /late"), made.reply["memoryMB"]) == ("in earlyin late", 640)


def test_an_upload_that_a_build_has_taken_makes_way_for_a_new_one(own_server, e2b):
    e2b.headers["X-API-Key"] = new_key(own_server.api, new_org(own_server.api))["secret"]
    draft = Draft(e2b, "taken")
    urls = [draft.offer(f"hash{number}")["url"] for number in range(256)]
    assert send(e2b, urls[0], "hash0").is_success
    assert send(e2b, urls[1], "hash1").is_success
    assert draft.start("hash1").status_code == 202
    assert not draft.offer("newer")["present"]
    assert draft.offer("hash0")["present"]
    assert "too many uploads" in refusal(e2b.get("/templates/taken/files/newest"), 429)
    assert draft.outcome() == "ready"
    assert e2b.delete("/templates/taken").status_code == 204
    own_server.sql("DELETE FROM build_uploads")


def test_drafts_and_uploads_are_bounded_and_leave_nothing(own_server, e2b):
    e2b.headers["X-API-Key"] = new_key(own_server.api, new_org(own_server.api))["secret"]
    folder = own_server.state / "uploads"
    earlier = set(folder.glob("*"))
    oldest, *_, newest = (Draft(e2b, "many") for _ in range(65))
    assert refusal(oldest.start(), 404)
    urls = [newest.offer(f"hash{number}")["url"] for number in range(256)]
    assert "too many uploads" in refusal(e2b.get("/templates/many/files/another"), 429)
    assert refusal(e2b.put(urls[0], content=b"no archive" * 100), 400)
    assert send(e2b, urls[1], "expired").is_success
    assert send(e2b, urls[2], "current").is_success
    assert len(set(folder.iterdir()) - earlier) == 2

    own_server.stop()
    (folder / "upl_cut_short.part").touch()
    own_server.sql("UPDATE build_uploads SET expires_at = 1 WHERE name <> 'hash2'")
    own_server.sql("UPDATE build_drafts SET expires_at = 1")
    own_server.start_again()
    eventually(lambda: len(list(folder.iterdir())) == 1)
    assert "has expired" in refusal(send(e2b, urls[1], "expired"), 403)
    assert [newest.offer(each)["present"] for each in ("hash1", "hash2")] == [False, True]
    assert refusal(newest.start(), 404)


def test_a_draft_and_an_upload_are_their_keys(own_server, e2b):
    key = new_key(own_server.api, project="theirs")
    with E2b(own_server, key["secret"]) as other:
        theirs = Draft(other, "theirs")
        url = theirs.offer("files")["url"]
        assert send(other, url, "files").is_success
    theirs.client = e2b
    assert refusal(theirs.start(), 404)
    assert not theirs.offer("files")["present"]
    revoke(own_server.api, key)
    assert refusal(send(e2b, url, "files"), 401) == "the API key is revoked"


def test_watchers_survive_a_crash(own_server, e2b):
    box = e2b.create(timeout=3600)
    box.sh("mkdir -p ~/é/inner")
    kept, removed = (box.watch("é", recursive=True, includeEntry=True) for _ in range(2))
    assert box.on_files("RemoveWatcher", watcherId=removed).is_success

    own_server.restart(how=signal.SIGKILL)
    box.sh("touch ~/é/inner/new")
    assert box.reports_gap(kept)
    [event] = box.created_files(kept)
    assert (event["name"], event["entry"]["path"]) == ("inner/new", "/home/user/é/inner/new")
    assert box.created_files(kept) == []
    assert box.on_files("GetWatcherEvents", watcherId=removed).status_code == 404
    assert e2b.create().on_files("GetWatcherEvents", watcherId=kept).status_code == 404
    for _ in range(63):
        box.watch("/tmp")
    assert box.on_files("CreateWatcher", path="/tmp").status_code == 429
    e2b.delete(f"/sandboxes/{box.id}")
    assert own_server.sql("SELECT * FROM watchers") == []
