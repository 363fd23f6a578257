"""Who may call E2B's API, what it does with bad input, and how it meets the native one."""

import base64
import hashlib
import json
import re
import ssl

import httpx
import pytest
from accounts import new_key, new_org, revoke
from e2b_wire import E2b, Envd, framed, refusal
from harness import ROOT, eventually, plain_client, succeed, unique_name
from serving import serve_in


@pytest.fixture
def e2b(server, api):
    with E2b(server) as client:
        yield client


@pytest.fixture(scope="module")
def envd(server):
    with E2b(server) as client:
        shared = client.create(timeout=3600)
        yield shared
        client.delete(f"/sandboxes/{shared.id}")


@pytest.mark.main_path
def test_each_api_sees_the_others_sandboxes(e2b, api):
    native = api.create(metadata={"made": "natively"})
    native.sh("echo one >/tmp/file")
    (listed,) = e2b.get("/v2/sandboxes", params={"metadata": "made=natively"}).json()
    connected = e2b.post(f"/sandboxes/{listed['sandboxID']}/connect", json={"timeout": 0})
    assert Envd(e2b, connected.json()).sh("cat /tmp/file") == "one"
    assert api.get(f"{native.path}/ports").json() == {"exposures": []}
    assert refusal(e2b.get("/", headers={"Host": f"80-{listed['sandboxID']}.localhost"}), 403)
    assert native.state() == "running"

    made = e2b.create()
    made.sh("echo two >/tmp/file")
    assert api.sandbox(made.native_id).sh("cat /tmp/file") == "two"
    assert e2b.post(f"/sandboxes/{made.id}/pause").status_code == 204
    assert api.sandbox(made.native_id).state() == "suspended"
    assert refusal(e2b.post(f"/sandboxes/{made.id}/pause"), 409)


def test_another_organisation_reaches_nothing(server, api, envd):
    with E2b(server, new_key(api, new_org(api))["secret"]) as other:
        assert other.get("/v2/sandboxes").json() == other.get("/sandboxes").json() == []
        for verb in ("connect", "resume", "refreshes", "timeout", "pause", "fork", "snapshots"):
            body = {"timeout": 1} if verb == "timeout" else {}
            assert refusal(other.post(f"/sandboxes/{envd.id}/{verb}", json=body), 404)
        assert refusal(other.put(f"/sandboxes/{envd.id}/network", json={}), 404)
        for path in ("", "/metrics", "/logs"):
            assert refusal(other.get(f"/sandboxes/{envd.id}{path}"), 404)
        assert refusal(other.delete(f"/sandboxes/{envd.id}"), 404)
    assert refusal(envd.client.get("/v2/sandboxes", headers={"X-API-Key": "e2b_00"}), 401)


def routes_in(file):
    """From the product's own table, so that no route can be left out."""
    source = (ROOT / "src/api/e2b" / file).read_text()
    source = source.replace('PROCESS "', '"/process.Process/').replace(
        'FILES "', '"/filesystem.Filesystem/'
    )
    rows = re.findall(r'{ "([A-Z]+)", +"(/[^"]+)",(.*)', source)
    assert len(rows) == len(re.findall(r'{\s*"[A-Z]+",', source)) > 20
    return [(method, path) for method, path, rest in rows if "needs_no_key" not in rest]


@pytest.mark.main_path
def test_every_route_needs_the_right_kind_of_credential(server, api, envd):
    revoked = new_key(api)
    with E2b(server, revoked["secret"]) as client:
        revoked_token = client.create().token
    revoke(api, revoked)
    foreign = new_key(api, new_org(api))["secret"]
    stream_token = api.sandbox(envd.native_id).command("true").token
    never_good = ["", revoked["secret"], revoked_token, stream_token]

    for method, pattern in [*routes_in("routes.c"), ("POST", "/mcp")]:
        path = re.sub("[*+]", envd.id, pattern)
        for key in [*never_good, envd.token]:
            fields = {"X-API-Key": key, "Authorization": f"Bearer {key}".strip()}
            assert envd.client.request(method, path, headers=fields, json={}).status_code == 401, (
                path
            )
    for method, path in routes_in("envd.c"):
        for token in [*never_good, foreign, server.token]:
            fields = {"X-Access-Token": token, "E2b-Sandbox-Id": envd.id}
            assert envd.request(method, path, fields, json={}).status_code == 401, path


def test_a_token_opens_one_sandbox_while_its_key_is_good(server, api, envd):
    key = new_key(api)
    with E2b(server, key["secret"]) as client:
        own = client.create(network={"allowPublicTraffic": False})
        assert own.request("GET", "/envs").json()["E2B_SANDBOX_ID"] == own.id
        assert refusal(own.request("GET", "/envs", {"E2b-Sandbox-Id": envd.id}), 401)
        forged = own.token.replace(own.id, envd.id)
        for token in (forged, own.reply["trafficAccessToken"], key["secret"], ""):
            assert refusal(own.request("GET", "/envs", {"X-Access-Token": token}), 401)
        assert refusal(client.get("/v2/sandboxes", headers={"X-API-Key": own.token}), 401)
        assert refusal(client.get("/files", params={"path": "/etc/passwd"}), 401)

        upload = client.get("/templates/any/files/hash").json()["url"]
        revoke(api, key)
        assert "revoked" in refusal(client.put(upload, content=bytes(1024)), 401)
        assert "revoked" in refusal(own.request("GET", "/envs"), 401)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"timeout": -1}, "timeout"),
        ({"timeout": "soon"}, "timeout"),
        ({"envVars": {"A": 1}}, "env"),
        ({"iam": {"tokens": {"a": {}}}}, "does not support iam"),
        ({"mcp": {}}, "does not support mcp"),
        ({"network": {"egressProxy": {"address": "a:1"}}}, "does not support egressProxy"),
        ({"network": {"denyOut": ["example.test"]}}, "denyOut"),
        ({"network": {"dnsServers": ["0.0.0.0/0"]}}, "dnsServers"),
        ({"network": {"allowOut": ["example.test"]}}, "0.0.0.0/0"),
        ({"network": {"maskRequestHost": "a\r\nb: c"}}, "maskRequestHost"),
        (
            {"network": {"rules": {"a.test": [{"transform": {"headers": {"a": "b\r\nc"}}}]}}},
            "value",
        ),
    ],
)
def test_a_bad_create_makes_nothing(e2b, api, body, words):
    before = api.sandbox_ids()
    assert words in refusal(e2b.attempt(**body), 400)
    assert api.sandbox_ids() == before


def test_a_repeated_create_is_one_sandbox(e2b):
    e2b.headers["Idempotency-Key"] = "once"
    assert e2b.create().id == e2b.create().id
    assert refusal(e2b.attempt(timeout=77), 409)


def test_network_options_are_shown_as_given_and_only_to_e2b(e2b, api):
    network = {"allowOut": ["9.9.9.9"], "denyOut": ["9.9.9.0/24"], "httpsPorts": [443]}
    parent = e2b.create(network=network, allow_internet_access=True)
    [child] = e2b.post(f"/sandboxes/{parent.id}/fork").json()
    for each in (parent.id, child["sandbox"]["sandboxID"]):
        info = e2b.get(f"/sandboxes/{each}").json()
        assert info["network"] == {"allowPublicTraffic": True, **network}
        assert info["allowInternetAccess"] is True

    path = api.sandbox(parent.native_id).path
    policy = api.get(f"{path}/network-policy").json()
    assert "wording" not in policy
    assert api.get(f"{path}/ports").json()["exposures"] == []
    forged = api.post("/v1/sandboxes", json={"network_policy": {**policy, "wording": {}}})
    assert forged.is_client_error
    assert "wording" in forged.text


def test_a_build_that_does_not_start_can_be_tried_again(e2b):
    draft = e2b.post("/v3/templates", json={"name": "retried"}).json()
    route = f"/templates/retried/builds/{draft['buildID']}"
    assert "absent" in refusal(e2b.post(f"/v2{route}", json={"fromTemplate": "absent"}), 404)
    assert e2b.post(f"/v2{route}", json={"fromTemplate": "base"}).status_code == 202
    eventually(lambda: e2b.get(f"{route}/status").json()["status"] == "ready")


def test_a_pid_means_its_newest_process(server, e2b):
    own = e2b.create()
    own.stream("Start", framed({**START, "pty": {}}))
    started = own.stream("Start", framed({"process": {"cmd": "sh", "args": ["-c", "exit 5"]}}))
    pid = started[0]["event"]["start"]["pid"]
    server.sql("UPDATE sessions SET pid = ? WHERE sandbox_id = ?", pid, own.native_id)
    events = own.stream("Connect", framed({"process": {"pid": pid}}))
    assert events[-2]["event"]["end"]["exitCode"] == 5


def test_a_signed_url_that_names_no_sandbox_is_found_among_many(server, e2b, envd):
    """Holders of tickets are tried newest first, and these ids sort after every real one."""
    server.sql(
        "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 300)"
        " INSERT INTO ticket_holders SELECT 'sbx_f' || n, 'key_f' FROM numbers"
    )

    def download(token):
        digest = hashlib.sha256(f"/etc/passwd:read::{token}".encode()).digest()
        signature = "v1_" + base64.b64encode(digest).decode().rstrip("=")
        return e2b.get("/files", params={"path": "/etc/passwd", "signature": signature})

    try:
        assert download(envd.token).text.startswith("root:")
        assert refusal(download("wrong"), 401) == "invalid signature"
    finally:
        server.sql("DELETE FROM ticket_holders WHERE key_id = 'key_f'")


def test_a_volumes_token_opens_only_that_volume_and_ends_with_its_key(server, api):
    key = new_key(api)
    headers = {"X-API-Key": key["secret"]}
    with plain_client(server) as http:
        one, other = (
            http.post("/volumes", json={"name": unique_name()}, headers=headers).json()
            for _ in range(2)
        )

        def status_of_listing(volume):
            url = f"/volumecontent/{volume['volumeID']}/dir?path=/"
            return http.get(url, headers={"Authorization": f"Bearer {one['token']}"}).status_code

        assert (status_of_listing(one), status_of_listing(other)) == (200, 401)
        assert http.get("/volumes", headers={"X-API-Key": one["token"]}).status_code == 401
        revoke(api, key)
        assert status_of_listing(one) == 401


START = {"process": {"cmd": "true"}}


@pytest.mark.parametrize(
    ("content", "code"),
    [
        (b"", "invalid_argument"),
        (framed(START)[:-1], "invalid_argument"),
        (framed(START) * 2, "invalid_argument"),
        (framed(START, flags=1), "invalid_argument"),
        (framed([]), "invalid_argument"),
        (framed({"process": {"cmd": "true", "args": [1]}}), "invalid_argument"),
        (framed({**START, "pty": {"size": {"cols": 1 << 20}}}), "invalid_argument"),
        (b"\0\xff\xff\xff\xff", "resource_exhausted"),
    ],
)
def test_a_bad_stream_is_refused(envd, content, code):
    (end,) = envd.stream("Start", content)
    assert end["error"]["code"] == code


def test_a_quiet_stream_is_kept_alive(envd):
    request = framed({"process": {"cmd": "sleep", "args": ["3"]}})
    events = envd.stream("Start", request, **{"Keepalive-Ping-Interval": "1"})
    assert {"event": {"keepalive": {}}} in events
    assert events[-2]["event"]["end"] == {"exitCode": 0, "exited": True, "status": "exit status 0"}


def test_an_upload_that_is_cut_leaves_the_old_file(envd):
    envd.sh("echo old >/tmp/whole")
    part = b'--b\r\nContent-Disposition: form-data; name="file"; filename="/tmp/whole"\r\n\r\nnew'
    fields = {"Content-Type": "multipart/form-data; boundary=b"}
    assert refusal(envd.request("POST", "/files", fields, content=part), 400)
    assert envd.sh("cat /tmp/whole") == "old"
    assert envd.request("POST", "/files", fields, content=part + b"\r\n--b--\r\n").is_success
    assert envd.sh("cat /tmp/whole") == "new"


def test_a_full_disk_is_507(envd):
    envd.sh("mkdir /tmp/small && sudo mount -t tmpfs -o size=4k none /tmp/small")
    response = envd.request("POST", "/files", params={"path": "/tmp/small/a"}, content=bytes(9000))
    assert refusal(response, 507)


@pytest.mark.main_path
def test_the_interpreters_port_needs_the_token_and_gets_the_variables(
    server, e2b, envd, api, tmp_path
):
    own = e2b.create(envVars={"GIVEN": "é"})
    sandbox = api.sandbox(own.native_id)
    serve_in(sandbox)
    sandbox.sh("sed -i s/8000/49999/ /srv/server.py; pkill -f '^python3 /srv'")
    sandbox.sh("(setsid python3 /srv/server.py 2>/dev/null &) | head -n 1")
    variables = json.loads(succeed(server, "e2b-env", "--json", env={"HOME": tmp_path}).stdout)
    trust = ssl.create_default_context(cafile=variables["SSL_CERT_FILE"])
    name = f"49999-{own.id}.{own.reply['domain']}"

    def get(path, **fields):
        url, naming = f"https://127.0.0.1:{server.port}{path}", {"sni_hostname": name.split(":")[0]}
        with httpx.Client(verify=trust, timeout=e2b.timeout) as client:
            return client.get(url, headers={"Host": name, **fields}, extensions=naming)

    for path in ("/execute", "/contexts/%2e%2e/execute", "/contexts;/execute"):
        assert "access token" in refusal(get(path), 403)
    traffic = {"E2B-Traffic-Access-Token": own.reply["trafficAccessToken"]}
    foreign = {"E2B-Traffic-Access-Token": envd.reply["trafficAccessToken"]}
    for path in ("/contexts", "/contexts/default", "/contexts/default/restart"):
        assert "traffic token" in refusal(get(path), 403)
        assert "traffic token" in refusal(get(path, **foreign), 403)
        assert get(path, **{"X-Access-Token": own.token}).status_code == 200
        assert "e2b-traffic-access-token" not in get(path, **traffic).json()["fields"]
    assert "access token" in refusal(get("/execute", **traffic), 403)
    assert "x-airlock-variables" not in get("/health", **{"X-Airlock-Variables": "e30="}).text
    seen = get("/execute", **{"X-Access-Token": own.token}).json()["fields"]
    assert "x-access-token" not in seen
    assert json.loads(base64.b64decode(seen["x-airlock-variables"]))["GIVEN"] == "é"

    def natively(**fields):
        host = f"49999-{own.native_id.replace('_', '-')}.localhost"
        url = e2b.base_url.join("/execute")
        return httpx.get(url, headers={"Host": host, **fields}, timeout=e2b.timeout).status_code

    assert natively() == 401
    session = {"port": 49999, "protocol": "http"}
    assert api.post(f"{sandbox.path}/port-sessions", json=session).status_code == 201
    assert natively() == 401
    assert natively(Authorization=f"Bearer {server.token}") == 200
    assert api.post(f"{sandbox.path}/ports/49999/open", json={"visibility": "public"}).is_success
    assert natively() == 200


def test_a_page_that_comes_by_the_apis_own_origin_is_kept_apart(e2b, api):
    own = e2b.create()
    serve_in(api.sandbox(own.native_id))
    response = httpx.get(
        e2b.base_url, auth=(f"8000-{own.id}.sbx.localhost", ""), timeout=e2b.timeout
    )
    assert response.headers["Content-Security-Policy"].startswith("sandbox")
    assert "authorization" not in response.json()["fields"]


def test_tokens_deadlines_and_the_certificate_survive_a_restart(own_server):
    with E2b(own_server.start()) as client:
        kept, doomed = client.create(timeout=3600), client.create(timeout=3600)
        described = client.get("/e2b-env").json()
        client.post(f"/sandboxes/{doomed.id}/timeout", json={"timeout": 3})
        own_server.restart()
        assert kept.sh("echo alive") == "alive"
        assert client.get("/e2b-env").json() == described
        eventually(lambda: own_server.api.sandbox_ids() == [kept.native_id])
        assert "was not found" in refusal(doomed.request("GET", "/health"), 502)
