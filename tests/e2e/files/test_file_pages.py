"""Listing a folder a page at a time."""

import base64

from guest_files import Files

from client import expect


def pages(files, path, **body):
    """Each as its names, in bytes."""
    while True:
        reply = files.call("list", path=path, **body)
        yield [
            base64.b64decode(e["name_base64"]) if "name_base64" in e else e["name"].encode()
            for e in reply["entries"]
        ]
        if not reply["next_cursor"]:
            return
        body["cursor"] = reply["next_cursor"]


def test_pages_hold_every_name_once(shared_sandbox):
    files = Files(shared_sandbox)
    shared_sandbox.sh("mkdir /srv/p; cd /srv/p; touch a B cab $(printf 'c\\351 c\\352') d")
    assert list(pages(files, "/srv/p", limit=2)) == [
        [b"B", b"a"],
        [b"cab", b"c\xe9"],
        [b"c\xea", b"d"],
    ]
    assert list(pages(files, "/srv/p", limit=1, contains="b")) == [[b"B"], [b"cab"]]
    assert list(pages(files, "/srv/p", contains="*")) == [[]]
    for bad in ({"limit": 0}, {"limit": 10001}, {"cursor": "?"}, {"limit": 1, "depth": 2}):
        expect(files.attempt("list", path="/srv/p", **bad), 400)
