"""The ways in to a guest's ports."""

import hashlib
import json
import os
import socket
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest
from accounts import new_key, new_org, revoke
from harness import PATIENCE, eventually, plain_client
from serving import assert_echoes, by_name, name_of, serve_in, set_port, tunnel
from sockets import Socket
from websockets.sync.client import connect

from client import Session, expect

DATA = os.urandom(2 << 20)


@pytest.fixture(scope="module")
def box(shared_sandbox):
    return serve_in(shared_sandbox)


@pytest.fixture
def web(server, box):
    """A client with no key, and no contract to check. Port 8000 starts out private."""
    set_port(box, "open")
    with plain_client(server) as client:
        yield client


def curl(*arguments, **options):
    command = ["curl", "-sS", "--fail", "--noproxy", "*", *arguments]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout)


@pytest.mark.main_path
def test_curl_reaches_a_port_by_name_once_it_is_public(box, web):
    assert web.get("/", headers=by_name(box)).status_code == 401
    url = set_port(box, "open", visibility="public")["url"]
    assert curl(f"{url}/a%20b?c=%2F")["line"] == "GET /a%20b?c=%2F"
    assert curl("-T-", f"{url}/up", input=DATA)["md5"] == hashlib.md5(DATA).hexdigest()
    assert (
        curl("-HAuthorization: Bearer its-own", url)["fields"]["authorization"] == "Bearer its-own"
    )
    assert web.get("/", headers=by_name(box, port=7000)).status_code == 401
    set_port(box, "close")
    assert web.get("/", headers=by_name(box)).status_code == 401
    assert web.get("/", headers=by_name(box, box.api.key)).status_code == 403
    listed = expect(box.api.get(f"{box.path}/ports"), 200)["exposures"]
    assert [port["desired_state"] for port in listed if port["port"] == 8000] == ["closed"]


def test_every_spelling_of_the_name_is_the_guests_and_never_the_apis(box, web):
    bare = box.id.removeprefix("sbx_")
    for label in (box.id, bare, bare.replace("-", ""), bare.upper()):
        headers = {**by_name(box, box.api.key), "Host": f"8000-{label}.localhost:1"}
        assert web.get("/v1/sandboxes", headers=headers).json()["line"] == "GET /v1/sandboxes"
    assert web.get("/healthz", headers={"Host": f"8000-{bare}.other"}).json() == {"status": "ok"}


@pytest.mark.main_path
def test_a_private_port_tells_a_stranger_nothing(box, web, api):
    nobody = api.sandbox(f"sbx_{uuid.uuid4()}")
    ours, nobodys = (
        web.get("/", headers={**by_name(each), "X-Request-Id": "same"}) for each in (box, nobody)
    )
    assert ours.text == nobodys.text
    for token, status in [
        (Session(box, "port", port=8000, protocol="http").token, 200),
        (Session(box, "port", port=7000, protocol="tcp").token, 403),
        (Session(api.create(), "port", port=8000, protocol="http").token, 403),
        (box.command("true").token, 403),
        ("e2b_" + "0" * 64, 401),
    ]:
        assert web.get("/", headers=by_name(box, token)).status_code == status
    theirs = new_key(api, new_org(api))
    assert web.get("/", headers=by_name(box, theirs["secret"])).status_code == 404


def test_our_tokens_never_reach_the_guest(box, web):
    session, key = Session(box, "port", port=8000, protocol="http"), box.api.key
    stray = {"Cookie": f"k={key}", "Referer": f"http://a/?t=%64{session.token[1:]}", "X-Kept": "1"}
    for path, host in [(f"{session.socket_url}/", {}), ("/", by_name(box))]:
        for shown in (
            {"Authorization": f"Bearer {session.token}"},
            {"X-Airlock-Token": session.token, "Authorization": "Basic b3du"},
            {"Sec-WebSocket-Protocol": f"chat, {session.token}"},
        ):
            seen = web.get(path, headers={**host, **shown, **stray})
            assert session.token[4:] not in seen.text
            assert key[4:] not in seen.text
            fields = seen.json()["fields"]
            assert fields["x-kept"] == "1"
            assert fields.get("authorization") == ("Basic b3du" if len(shown) == 2 else None)
        shown = {**host, "X-Airlock-Token": session.token}
        assert web.get(f"{path}?x={session.token}", headers=shown).status_code == 400


@pytest.mark.main_path
def test_a_session_passes_any_method_on_one_connection(box, web):
    session = Session(box, "port", port=8000, protocol="http")
    web.headers["Authorization"] = f"Bearer {session.token}"
    assert web.get(session.socket_url + "?token=its-own").json()["line"] == "GET /?token=its-own"
    assert web.head(session.socket_url).content == b""
    reply = web.put(f"{session.socket_url}/a:b/%2F", content=DATA)
    seen, first = reply.json(), reply.extensions["network_stream"]
    assert (seen["line"], seen["md5"]) == ("PUT /a:b/%2F", hashlib.md5(DATA).hexdigest())
    assert seen["fields"]["host"] == "localhost:8000"
    assert web.get(f"{session.socket_url}/until-close").text == "to the end"
    assert web.delete(session.socket_url).extensions["network_stream"] is first


def test_a_page_under_the_apis_name_gets_an_origin_of_its_own(box, web):
    session = Session(box, "port", port=8000, protocol="http")
    reply = web.get(f"{session.socket_url}/greedy", headers={"X-Airlock-Token": session.token})
    policy = reply.headers["content-security-policy"].split()
    assert (policy[0], "allow-same-origin" in policy) == ("sandbox", False)
    assert reply.headers["location"] == f"{session.socket_url}/next"
    assert [cookie.path for cookie in web.cookies.jar] == [session.socket_url]
    assert not {"clear-site-data", "service-worker-allowed"} & set(reply.headers)


def test_a_guest_that_misbehaves_is_a_bad_gateway(box, web):
    headers = by_name(box, box.api.key)
    replies = [web.get(path, headers=headers) for path in ("/junk", "/ambiguous", "/switch")]
    for reply in [*replies, web.get("/", headers=by_name(box, box.api.key, 9))]:
        error = expect(reply, 502)
        assert error["code"] == "upstream_error"
        assert error["request_id"] == reply.headers["x-request-id"]
    session = Session(box, "port", port=9, protocol="http")
    reply = web.get(session.socket_url, headers={"Authorization": f"Bearer {session.token}"})
    assert expect(reply, 502)["error"]["request_id"] == reply.headers["x-request-id"]
    with pytest.raises(httpx.RemoteProtocolError):
        web.get("/cut", headers=headers)


@pytest.mark.main_path
@pytest.mark.parametrize("way", ["name", "session"])
def test_a_websocket_passes(server, box, web, way):
    session = Session(box, "port", port=8000, protocol="http")
    url = f"ws://{name_of(box)}/chat" if way == "name" else f"ws://a{session.socket_url}/chat"
    peer = socket.create_connection(("127.0.0.1", server.port))
    with connect(url, sock=peer, subprotocols=[session.token]) as chat:
        assert session.token not in chat.recv(60)
        chat.send("ping")
        assert (chat.recv(60), chat.subprotocol) == ("ping", session.token)


def test_a_debuggers_address_leads_back_through_its_session(server, box, web):
    session = Session(box, "protocol", port=8000, protocol="cdp")
    headers = {"Authorization": f"Bearer {session.token}"}
    url = web.get(f"{session.socket_url}/json/version", headers=headers).json()[
        "webSocketDebuggerUrl"
    ]
    assert url == f"ws://127.0.0.1:{server.port}{session.socket_url}/devtools/browser/1"
    with connect(url, additional_headers=headers, origin="http://a", proxy=None) as debugger:
        assert "Origin" not in debugger.recv(60)


@pytest.mark.main_path
@pytest.mark.parametrize("port", [7000, 7001, 7002], ids=["loopback", "v6", "own address"])
def test_raw_tcp_passes_by_name_and_by_session(server, box, port):
    with tunnel(server, box, port, box.api.key) as peer:
        assert_echoes(peer, DATA)
    session = Session(box, "port", port=port, protocol="tcp")
    with Socket(box.api, f"/v1/sessions/{session.id}/attach", session.token) as raw:
        raw.until("attached")
        raw.connection.send(b"\0\xff")
        raw.send("close_stdin")
        assert b"".join(raw.connection) == b"hello\n\0\xffbye\n"


@pytest.mark.parametrize("how", ["close", "private", "session", "key"])
def test_a_connection_is_cut_with_what_let_it_in(box, web, how):
    key = new_key(box.api)
    session = Session(box, "port", port=8000, protocol="http")
    set_port(box, "open", visibility="public")
    token, cut = {
        "close": (box.api.key, lambda: set_port(box, "close")),
        "private": (None, lambda: set_port(box, "open")),
        "session": (session.token, session.revoke),
        "key": (key["secret"], lambda: revoke(box.api, key)),
    }[how]
    with web.stream("GET", "/drip", headers=by_name(box, token)) as reply:
        lines = reply.iter_lines()
        assert next(lines) == "a"
        cut()
        with pytest.raises(httpx.RemoteProtocolError):
            next(lines)


def test_requests_wake_a_sandbox_and_keep_it_awake(api, web):
    box = serve_in(api.create())
    set_port(box, "open", visibility="public")
    (child,) = box.fork()
    assert web.get("/", headers=by_name(child)).status_code == 401
    box.do("suspend")
    assert web.get("/", headers=by_name(box, port=7000)).status_code == 401
    assert box.state() == "suspended"
    with ThreadPoolExecutor(10) as pool:
        replies = pool.map(lambda _: web.get("/", headers=by_name(box)), range(10))
    assert {reply.status_code for reply in replies} == {200}

    with web.stream("GET", "/drip", headers=by_name(box)):
        expect(api.post(f"{box.path}:set_timeout", json={"timeout": f"{PATIENCE}s"}), 200)
        witness = api.create(idle_timeout=f"{3 * PATIENCE}s")
        eventually(lambda: witness.state() == "suspended")
        assert box.state() == "running"
    eventually(lambda: box.state() == "suspended")


def test_connections_are_bounded_and_leave_nothing_behind(server, api, web):
    box = serve_in(api.create())
    before = server.descriptors(), box.sh("ls /proc/1/fd | wc -l")
    with ExitStack() as held:
        for _ in range(256):
            held.enter_context(tunnel(server, box, 7000, api.key))
        assert web.get("/", headers=by_name(box, api.key)).status_code == 429
        assert box.sh("echo hi") == "hi"
    eventually(lambda: (server.descriptors(), box.sh("ls /proc/1/fd | wc -l")) == before)


def test_the_domain_is_the_operators_choice(own_server):
    assert "--domain" in own_server.refusal("--domain", "a b")
    box = own_server.start("--domain", "boxes.example.test").api.create()
    host = name_of(box).replace("localhost", "boxes.example.test")
    assert set_port(box, "open", visibility="public")["url"] == f"http://{host}:{own_server.port}"
    own_server.restart("--domain", "boxes.example.test")
    assert httpx.get(own_server.url, headers={"Host": host}, trust_env=False).status_code == 502


def test_a_reply_that_is_cut_does_not_look_whole(api, web):
    box = serve_in(api.create())
    with pytest.raises(httpx.TransportError):
        web.get("/reset", headers=by_name(box, api.key))
    with web.stream("GET", "/endless", headers=by_name(box, api.key)) as reply:
        box.do("suspend")
        with pytest.raises(httpx.TransportError):
            reply.read()


def test_strangers_leave_room_for_the_owner(server, box, web):
    set_port(box, "open", visibility="public")
    with ExitStack() as crowd:
        statuses = []
        while 429 not in statuses:
            peer = crowd.enter_context(socket.create_connection(("127.0.0.1", server.port), 60))
            authority = f"{name_of(box)}:1"
            peer.sendall(f"CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n\r\n".encode())
            statuses.append(int(peer.recv(999).split()[1]))
        assert statuses.count(200) == 192
        assert web.get("/", headers=by_name(box, box.api.key)).status_code == 200


def test_redirects_and_cookies_stay_with_their_port(box, web):
    session = Session(box, "port", port=8000, protocol="http")
    moved = web.get(f"{session.socket_url}/moved", headers={"X-Airlock-Token": session.token})
    assert moved.headers["Location"] == f"{session.socket_url}/dir/"
    fields = web.get("/greedy", headers=by_name(box, box.api.key)).headers
    assert (fields["Set-Cookie"], fields.get("Clear-Site-Data")) == ("a=b; Path=/", None)
