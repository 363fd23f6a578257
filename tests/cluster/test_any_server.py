"""Any API server carries any call to the right node."""

import hashlib
import os
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from accounts import new_key, revoke
from e2b_sdks import SUITES, client_runner
from guest_files import Files, archive_of
from harness import plain_client, unique_name
from images import finish_build, start_build
from peers import BUILT
from scenes import queue, small_template, through
from serving import assert_echoes, by_name, serve_in, set_port, tunnel
from sockets import BASH, Socket

from client import WAIT, Session, expect

DATA = os.urandom(2 << 20)


def both_ways(cluster):
    return [cluster.servers, cluster.servers[::-1]]


def test_a_command_is_made_through_one_and_read_through_the_other(cluster, api):
    boxes = [api.create() for _ in cluster.nodes]
    assert {cluster.node_of(box) for box in boxes} == set(cluster.nodes)
    for number, box in enumerate(boxes):
        box.sh(f"echo {number} >/root/number")
    for maker, reader in both_ways(cluster):
        for number, box in enumerate(boxes):
            command = through(maker, box).command("cat /root/number; echo oh >&2; exit 3")
            result = through(reader, command).finish()
            assert (result.stdout, result.stderr) == (b"%d\n" % number, b"oh\n")
            assert result.exit_code == 3
        command = through(maker, box).start("echo up; sleep 999")
        expect(through(reader, command).post("kill"), 200)
        assert through(reader, command).finish().exit_code == 137


def test_a_terminal(cluster, api):
    box = api.create()
    for maker, reader in both_ways(cluster):
        terminal = Session(through(maker, box), "terminal", size={"cols": 91, "rows": 33}, **BASH)
        with through(reader, terminal).socket() as shell:
            shell.type(b"stty size\n")
            shell.expect(rb"33 91")
            shell.send("resize", cols=120, rows=40)
            shell.type(b"stty size; exit 7\n")
            shell.expect(rb"40 120")
            assert shell.until("process_exited")["exit_code"] == 7


def test_files_go_up_through_one_and_down_through_the_other(cluster, api):
    box = api.create()
    for up, down in both_ways(cluster):
        data, path = os.urandom(6 << 20), f"/root/{up.name}"
        # In pieces of no stated length, and whole.
        pieces = (data[at : at + 99999] for at in range(0, len(data), 99999))
        for content in (pieces, data):
            assert Files(through(up, box)).put(path, content).is_success
            assert Files(through(down, box)).get(path) == data
        assert box.sh(f"md5sum <{path}").split()[0] == hashlib.md5(data).hexdigest()


def test_ports_by_session_by_name_and_by_connect(cluster, api):
    box = serve_in(api.create())
    for maker, carrier in both_ways(cluster):
        mine = through(maker, box)
        session = Session(mine, "port", port=8000, protocol="http")
        with plain_client(carrier) as client:
            shown = {"Authorization": f"Bearer {session.token}"}
            seen = client.put(f"{session.socket_url}/a%20b", content=DATA, headers=shown).json()
            assert (seen["line"], seen["md5"]) == ("PUT /a%20b", hashlib.md5(DATA).hexdigest())
            assert session.token not in str(seen)

            set_port(mine, "open", visibility="public")
            assert client.get("/x", headers=by_name(box)).json()["line"] == "GET /x"
            set_port(mine, "open")
            assert client.get("/x", headers=by_name(box)).status_code == 401
            assert client.get("/x", headers=by_name(box, api.key)).status_code == 200

        with carrier.host.namespace.entered(), tunnel(carrier, box, 7000, api.key) as peer:
            assert_echoes(peer, DATA)
        session = Session(mine, "port", port=7000, protocol="tcp")
        with Socket(carrier.api, f"/v1/sessions/{session.id}/attach", session.token) as raw:
            raw.until("attached")
            raw.connection.send(b"\0\xff")
            raw.send("close_stdin")
            assert b"".join(raw.connection) == b"hello\n\0\xffbye\n"


def test_a_key_revoked_through_one_cuts_a_connection_through_the_other(cluster, api):
    box, key = serve_in(api.create()), new_key(api)
    headers = by_name(box, key["secret"])
    with plain_client(cluster.servers[1]) as client:
        with client.stream("GET", "/drip", headers=headers) as reply:
            lines = reply.iter_lines()
            assert next(lines) == "a"
            revoke(api, key)
            with pytest.raises((httpx.RemoteProtocolError, httpx.ReadError)):
                next(lines)
        assert client.get("/", headers=headers).status_code == 401


@pytest.fixture
def run(cluster, tmp_path):
    """The server's own certificate is good only on its machine's loopback."""
    second = cluster.servers[1]
    usual = second.client_env
    second.client_env = {**usual, "AIRLOCK_URL": f"http://127.0.0.1:{second.port}"}
    with second.host.namespace.entered():
        yield client_runner(second, tmp_path)
    second.client_env = usual


def test_e2bs_python_sdk(run):
    chosen = {
        "sandboxes": [
            "create_describe_connect_and_kill",
            "pause_keeps_processes_and_watchers",
            "a_snapshot_is_a_template",
            "ports_are_public_unless_the_caller_says_otherwise",
        ],
        "commands": ["background_input_and_two_listeners", "a_terminal"],
        "files": ["write_and_read", "signed_urls"],
    }
    tests = [
        f"{SUITES}/python/test_{topic}.py::test_{name}"
        for topic, names in chosen.items()
        for name in names
    ]
    run(BUILT / "e2b-newest/bin/python", "-B", "-m", "pytest", *tests)


def test_operations_queued_through_both_run_in_order(cluster):
    first, second = cluster.servers
    accepted = expect(first.api.post("/v1/sandboxes"), 202)
    box, queued = first.api.sandbox(accepted["sandbox_id"]), [accepted["operation_id"]]
    for turn, verb in enumerate(["pause", "resume", "suspend"], 1):
        queued.append(queue(through(cluster.servers[turn % 2], box), verb))
    with first.api.follow(f"/v1/operations/{queued[-1]}/events") as events:
        assert [data["event_type"] for _, _, data in events][-1] == "operation.completed"
    states = [second.api.operation(each)["result"]["state"] for each in queued]
    assert states == ["running", "paused", "running", "suspended"]
    assert second.api.operation(queue(box, "wake"))["state"] == "succeeded"


def test_an_idempotency_key_holds_across_servers(cluster, api):
    headers = {"Idempotency-Key": uuid.uuid4().hex}

    def post(turn, path="/v1/sandboxes", **body):
        return cluster.servers[turn % 2].api.post(path, json=body, headers={**headers, **WAIT})

    with ThreadPoolExecutor(8) as pool:
        made = {expect(reply, 202)["sandbox_id"] for reply in pool.map(post, range(8))}
    assert (len(made), set(api.sandbox_ids())) == (1, made)
    assert expect(post(1, name="other"), 409)["code"] == "idempotency_conflict"

    headers["Idempotency-Key"] = uuid.uuid4().hex
    path = f"/v1/sandboxes/{made.pop()}/commands"
    first, second = (expect(post(turn, path, command=["true"]), 201) for turn in range(2))
    assert first["process_id"] == second["process_id"]


def test_a_template_is_imported_and_built_on_one_node_and_used_on_another(cluster, tmp_path):
    (first, second), (importer, builder, user) = cluster.servers, cluster.nodes
    with cluster.only(importer):
        base, name = small_template(first, tmp_path, "imported "), unique_name()
    with cluster.only(builder):
        dockerfile = f"FROM {base}\nCOPY given /given\nRUN cat /note /given >/made"
        body = {"context": True, "dockerfile": dockerfile}
        accepted = expect(second.api.post(f"/v1/templates/{name}/builds", json=body), 202)
        path, context = f"/v1/builds/{accepted['job_id']}", archive_of(("given", b"and built"))
        expect(first.api.request("PUT", f"{path}/context", content=context), 200)
        built = finish_build(second.api, path)
        assert built["state"] == "succeeded", built
        assert "RUN cat" in finish_build(first.api, path)["log"]
    assert cluster.create_on(user, template=name).sh("cat /made") == "imported and built"


def test_a_build_fetches_its_base_and_redoes_the_layers_that_another_node_has(cluster, tmp_path):
    server, (importer, builder, user) = cluster.servers[0], cluster.nodes
    with cluster.only(importer):
        base, name = small_template(server, tmp_path / "base", "imported "), unique_name()
    with cluster.only(builder):
        dockerfile = f"FROM {base}\nCOPY given /"
        path = start_build(server.api, name, [("given", b"and copied")], dockerfile=dockerfile)
        assert finish_build(server.api, path)["error"] is None
        other = small_template(server, tmp_path / "other", "on the same layer")
    assert cluster.create_on(user, template=name).sh("cat /note /given") == "imported and copied"
    assert cluster.create_on(user, template=other).sh("cat /note") == "on the same layer"
