"""E2B's own command line, unmodified."""

import json

import pytest
from accounts import new_key, new_org
from e2b_sdks import client_runner
from e2b_wire import E2b, Envd, refusal
from harness import unique_name
from peers import BUILT

NODE = BUILT / "e2b-javascript/bin/node"
CLI = BUILT / "e2b-cli/node_modules/@e2b/cli/dist/index.js"


@pytest.fixture
def cli_for(server, api, tmp_path):
    if not CLI.exists():
        pytest.skip("E2B's CLI needs a newer Node, or micromamba to fetch one")

    def make(key=None):
        run = client_runner(server, tmp_path, key)
        return lambda *words, **options: run(NODE, CLI, *words, HOME=str(tmp_path), **options)

    return make


@pytest.mark.main_path
def test_sandboxes(cli_for):
    cli = cli_for()
    cli("sandbox", "create", "--detach", "base")
    [listed] = json.loads(cli("sandbox", "list", "--format", "json"))
    name = listed["sandboxId"]
    assert cli("sandbox", "exec", name, "whoami").strip() == "user"
    cli("sandbox", "pause", name)
    cli("sandbox", "resume", name)

    def messages():
        lines = cli("sandbox", "logs", "--format", "json", name).strip().splitlines()
        return [json.loads(line)["message"].removesuffix(" succeeded") for line in lines]

    assert messages() == ["create", "command: /bin/bash -l -c whoami", "suspend", "wake"]
    cli("sandbox", "kill", name)
    assert messages()[-1] == "delete"


def test_templates(cli_for, server, api, tmp_path):
    cli, name = cli_for(), unique_name()
    (tmp_path / "Dockerfile").write_text("FROM e2bdev/base\nRUN echo published >/tmp/note\n")
    cli("template", "create", name, "--path", tmp_path, "--cpu-count", "1", "--memory-mb", "512")

    def is_public():
        listed = json.loads(cli("template", "list", "--format", "json"))
        return {each["templateID"]: each["public"] for each in listed}.get(name)

    with E2b(server, new_key(api, new_org(api))["secret"]) as other:
        member = cli_for(new_key(api)["secret"])
        assert "only an admin key" in member("template", "publish", "--yes", name, status=1)
        assert is_public() is False
        assert refusal(other.attempt(templateID=name), 404)

        assert f"Published as: {name}" in cli("template", "publish", "--yes", name)
        assert is_public() is True
        made = Envd(other, other.attempt(templateID=name).json())
        assert made.sh("cat /tmp/note") == "published"
        other.delete(f"/sandboxes/{made.id}")

        cli("template", "unpublish", "--yes", name)
        assert refusal(other.attempt(templateID=name), 404)
    assert name in cli("template", "list")
    cli("template", "delete", "--yes", name)
    assert is_public() is None
