"""Where the console's files are served, and where they are not."""

import pytest
from harness import plain_client
from serving import by_name, serve_in, set_port

FILES = {
    "/console/": "text/html",
    "/console/console.js": "text/javascript",
    "/console/console.css": "text/css",
    "/console/icon.svg": "image/svg+xml",
}


@pytest.fixture
def web(server):
    with plain_client(server) as client:
        yield client


@pytest.mark.main_path
@pytest.mark.parametrize("path", FILES)
def test_a_file_needs_no_key_and_has_a_strict_policy(web, path):
    reply = web.get(f"{path}?any=query")
    assert (reply.status_code, reply.headers["content-type"].split(";")[0]) == (200, FILES[path])
    directives = reply.headers["content-security-policy"].split("; ")
    policy = dict(directive.split(" ", 1) for directive in directives)
    assert policy.pop("require-trusted-types-for") == "'script'"
    assert set(policy.values()) == {"'none'", "'self'"}
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert reply.headers["x-content-type-options"] == "nosniff"
    head = web.head(path)
    assert (head.content, int(head.headers["content-length"])) == (b"", len(reply.content))


def test_the_root_leads_to_it_and_nothing_else_does(web):
    for path in ("/", "/console"):
        reply = web.get(path)
        assert (reply.status_code, reply.headers["location"]) == (302, "/console/")
    for reply in (web.post("/"), web.post("/console/"), web.get("/console/other.js")):
        assert (reply.status_code, reply.json()["code"]) == (404, "not_found")


def test_a_ports_host_name_is_the_guests_alone(web, sandbox):
    serve_in(sandbox)
    for path in ("/", *FILES):
        assert web.get(path, headers=by_name(sandbox)).status_code == 401
    set_port(sandbox, "open", visibility="public")
    bare = sandbox.id.removeprefix("sbx_").replace("-", "")
    for way in (by_name(sandbox), {"Host": f"8000-{bare}.localhost"}):
        for path in ("/", *FILES):
            assert web.get(path, headers=way).json()["line"] == f"GET {path}"
