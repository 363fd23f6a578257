"""Who may be a member, and what a member shows to those who are not."""

import secrets
import socket
import ssl
from contextlib import suppress

import pytest
from accounts import new_client
from egress import bearer_rule, policy, store_secret
from harness import ACCEL, PATIENCE, VMM, eventually, status_of, succeed
from members import NOBODY, NODES, ApiServer, Node, nobody_can_run_it

from client import expect

REQUEST = b"GET /healthz HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n"


def test_every_server_lists_every_node(cluster):
    wanted = {node.name: (node.peer_address, "ready", VMM, ACCEL) for node in cluster.nodes}
    for server in cluster.servers:
        items = expect(server.api.get(NODES), 200)["data"]
        assert {
            item["name"]: (item["address"], item["state"], item["vmm"], item["accelerator"])
            for item in items
        } == wanted
        for item in items:
            assert item["id"].startswith("node_")
            assert 0 < item["free_memory_mib"] <= item["memory_mib"]
            assert item["version"]
            assert item["cpu"]
    get, route = cluster.servers[0].api.get, "/admin/api/v1/nodes"
    first = get(route, params={"limit": 2}).json()
    rest = get(route, params={"limit": 2, "cursor": first["next_cursor"]}).json()
    assert len({node["id"] for node in first["data"] + rest["data"]}) == len(cluster.nodes)
    table = succeed(cluster.servers[1], "node", "ls").stdout.decode()
    assert all(name in table for name in wanted)


def test_a_nodes_entry_counts_what_it_holds(cluster, api):
    def counts():
        item = node.item()
        return item["running"], item["sandboxes"], item["memory_mib"] - item["free_memory_mib"]

    box = api.create()
    node = cluster.node_of(box)
    assert cluster.running(box) == [node]
    eventually(lambda: counts()[:2] == (1, 1) and counts()[2] >= 512)
    box.do("suspend")
    eventually(lambda: counts() == (0, 1, 0))


def test_only_an_admin_manages_nodes(cluster, api):
    plain, path = new_client(api), f"{NODES}/{cluster.nodes[0].id}"
    for response in (plain.get(NODES), plain.post(f"{path}:drain"), plain.request("DELETE", path)):
        expect(response, 403)
    assert cluster.nodes[0].item()["state"] == "ready"


def test_an_api_server_needs_no_root(cluster):
    if not nobody_can_run_it():
        pytest.skip("the user nobody cannot read the build folder")
    for server in cluster.servers:
        assert set(status_of(server.process.pid)["Uid"]) == {str(NOBODY)}
        assert server.api.create().sh("echo hi") == "hi"


def test_a_node_with_the_wrong_token_is_refused(cluster):
    node = cluster.member(Node, "stranger")
    for token in (secrets.token_hex(32), "short"):
        said = node.refusal("--join-token", cluster.write_key("wrong.token", token))
        assert "token" in said.splitlines()[-1]
    assert node.name not in cluster.listed()


def test_an_api_server_with_the_wrong_master_key_is_refused(cluster):
    wrong = cluster.write_key("wrong.key", secrets.token_hex(32))
    assert "master key" in cluster.member(ApiServer, "keyless").refusal("--master-key", wrong)


def answer_of(node, secure):
    with socket.create_connection((node.host.address, node.peer_port), 30 * PATIENCE) as peer:
        with suppress(ssl.SSLError, ConnectionError), secure(peer) as channel:
            channel.sendall(REQUEST)
            return channel.recv(999)
        return b""


def test_a_nodes_peer_port_wants_one_of_the_clusters_certificates(cluster, outside):
    node, context = cluster.nodes[0], ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    assert not answer_of(node, lambda plain: plain).startswith(b"HTTP")
    assert answer_of(node, context.wrap_socket) == b""
    context.load_cert_chain(outside.authority.issue(cluster.servers[0].host.address))
    assert answer_of(node, context.wrap_socket) == b""
    assert cluster.create_on(node).sh("echo hi") == "hi"


def test_a_node_listens_only_for_health(cluster):
    node = cluster.nodes[0]
    assert [node.status(path) for path in ("/healthz", "/readyz")] == [200, 200]
    for path in ("/v1/sandboxes", "/sandboxes", NODES, "/openapi.json"):
        assert node.status(path) == 404


def test_the_master_key_is_nowhere_on_a_node(cluster, api, origin):
    rule = bearer_rule(origin.name, store_secret(api, "a-value", origin.name))
    box = api.create(network_policy=policy(origin.name, rules=[rule]), resources={"disk_mib": 64})
    box.sh(f"curl -sS https://{origin.name}/")
    assert origin.requests[0]["authorization"] == "Bearer a-value"
    node, key = cluster.node_of(box), cluster.master_key
    # The larger ones are the guests' images, disks and memory, and the VMM.
    small = [
        f
        for f in node.data.rglob("*")
        if f.is_file() and f.name != "balloon" and f.stat().st_size < 64 << 20
    ]
    assert (node.state / "machines" / box.id / "manifest.json").resolve() in small
    for file in (*small, node.log_file):
        with suppress(FileNotFoundError):
            data = file.read_bytes()
            assert not any(form in data for form in (key.encode(), bytes.fromhex(key))), file
    assert not list(node.data.rglob("master.key"))
