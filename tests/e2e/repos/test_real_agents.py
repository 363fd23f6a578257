"""The agents that come with Airlock, installed from their packages, against a mock model."""

import base64
import json
import secrets
from urllib.parse import unquote

import pytest
from egress import audit
from harness import ROOT, holds, succeed
from images import Layout
from model_apis import FINAL_ANSWER, answer, tool_results
from peers import BUILT
from registries import Origin
from tmux import in_tmux

LONG = 1800
MIRROR = "npm.mirror.test"
PROJECT = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "test_calc.py": "import unittest\nfrom calc import add\n\n\nclass T(unittest.TestCase):\n"
    "    def test_add(self):\n        self.assertEqual(add(1, 2), 3)\n",
    ".gitignore": "__pycache__\n",
}
pytestmark = [pytest.mark.slow, pytest.mark.timeout(LONG)]


def cached_files():
    """The files in npm's cache, by their path at the registry."""
    cache, files = BUILT / "agents/cache/_cacache", {}
    registry = (BUILT / "agents/ready").read_text().strip().rstrip("/")
    for index in (cache / "index-v5").glob("*/*/*"):
        entry = json.loads(index.read_text().splitlines()[-1].partition("\t")[2])
        algorithm, _, digest = entry["integrity"].partition("-")
        name = base64.b64decode(digest).hex()
        path = unquote(entry["key"].partition(registry)[2])
        files[path] = cache / "content-v2" / algorithm / name[:2] / name[2:4] / name[4:]
    return files


def npm_mirror():
    files = cached_files()

    def application(request):
        path = unquote(request.path)
        if path not in files:
            return 404, {}, b"{}"
        if path.endswith(".tgz"):
            return 200, {}, files[path].read_bytes()
        package = json.loads(files[path].read_bytes())
        versions = {}
        for number, version in package["versions"].items():
            tarball = f"{path}/-/{version['dist']['tarball'].rpartition('/')[2]}"
            version["dist"]["tarball"] = f"https://{MIRROR}{tarball}"
            if tarball in files:
                versions[number] = version
        listing = {"name": package["name"], "dist-tags": package["dist-tags"], "versions": versions}
        return 200, {"content-type": "application/json"}, json.dumps(listing).encode()

    return application


def model(request):
    status, content_type, body = answer(request.method, request.path, request.body)
    return status, {"content-type": content_type}, body


@pytest.fixture(scope="module")
def node_image(server, outside, tmp_path_factory):
    """A template of the name that the agents' files start from, so that no image is pulled."""
    Origin(outside, MIRROR, npm_mirror())
    layout = Layout(tmp_path_factory.mktemp("node"))
    layer = layout.blob("layer.v1.tar", (BUILT / "node-image.tar").read_bytes())
    env = [
        "PATH=/opt/node/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        f"NPM_CONFIG_REGISTRY=https://{MIRROR}",
    ]
    succeed(server, "template", "import", layout.image(layer, Env=env), "node:24", timeout=LONG)


@pytest.mark.parametrize(
    ("name", "flag"), [("codex", "exec"), ("claude", "-p"), ("gemini", "-p"), ("opencode", "run")]
)
def test_a_real_agent_fixes_a_test_and_never_holds_the_key(
    checkout, server, api, outside, node_image, name, flag
):
    keys = json.loads((ROOT / f"agents/{name}.json").read_text())["keys"]
    variable, host = next(iter(keys.items()))
    key = f"sk-{secrets.token_hex(24)}"
    origin = Origin(outside, host, model)
    checkout.commit(PROJECT)
    before = set(api.sandbox_ids())
    ran = checkout.succeed("agent", name, "--", flag, "Fix add", env={variable: key}, timeout=LONG)
    assert FINAL_ANSWER in ran.stdout.decode()
    assert f"airlock pull project-{name}" in ran.stderr.decode()

    checkout.succeed("pull", f"project-{name}")
    assert checkout.git("log", "-1", "--format=%s", f"airlock/project-{name}") == "Fix add"
    assert "a + b" in checkout.git("show", f"airlock/project-{name}:calc.py")
    calls = [request for request in origin.received if request.method == "POST"]
    assert all(key in " ".join(request.headers.values()) for request in calls)
    assert any("OK" in text for request in calls for text in tool_results(request.body))

    [box] = map(api.sandbox, set(api.sandbox_ids()) - before)
    assert {record["host"] for record in audit(api, sandbox_id=box.id)} == {host}
    box.do("suspend")
    saved = [
        path for path in (server.state / "machines" / box.id).resolve().rglob("*") if path.is_file()
    ]
    assert any(holds(path, [f"airlock-{variable}-placeholder".encode()]) for path in saved)
    assert not any(holds(path, [key.encode()]) for path in saved)


def test_claude_code_opens_at_its_prompt_in_a_terminal(checkout, outside, node_image):
    Origin(outside, "api.anthropic.com", model)
    checkout.commit(PROJECT)
    with in_tmux(checkout, "agent", "claude", ANTHROPIC_API_KEY="sk-0123456789") as tmux:
        tmux.shows("bypass permissions", LONG)
        tmux.do("send-keys", "-l", "Mend it")
        tmux.shows("Mend it")
        tmux.enter("")
        tmux.shows(FINAL_ANSWER, 300)
        tmux.do("send-keys", "-l", "/exit")
        tmux.shows("/exit")
        tmux.enter("")
        tmux.shows("status 0")
        assert "calc.py | 2 +-" in tmux.screen()
