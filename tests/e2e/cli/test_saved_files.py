"""Files as editors save them mean what clean ones do, or are refused for the right reason."""

import json

import pytest
from egress import bearer_rule
from guest_files import Files
from harness import refusal, succeed, unique_name
from origins import fetch


def as_on_windows(text):
    return ("\ufeff" + text.replace("\n", "\r\n") + "\r\n\r\n").encode()


def test_a_policy(server, shared_sandbox, tmp_path):
    file, command = tmp_path / "policy", ("policy", "set", shared_sandbox.id, "--policy")
    text = json.dumps({"egress": {"allow": [{"domain": "a.test"}]}}, indent=2)
    file.write_bytes(as_on_windows("\n" + text))
    succeed(server, *command, file)
    stored = json.loads(succeed(server, "policy", "get", shared_sandbox.id).stdout)
    assert stored["egress"]["allow"] == [{"domain": "a.test"}]

    for saved, cause in [
        (text.encode("utf-16"), "is not UTF-8"),
        (text.replace("egress", "Egress").encode(), "Egress"),
        (text.replace('"a.test"', '"a.test",').encode(), "line 6"),
    ]:
        file.write_bytes(saved)
        assert cause in refusal(server, *command, file)


def test_a_secrets_value(server, link, origin):
    stored = succeed(
        server, "secret", "set", unique_name(), origin.name, input=as_on_windows("value")
    )
    link.allow(
        origin.name, rules=[bearer_rule(origin.name, {"id": stored.stdout.decode().strip()})]
    )
    assert fetch(link, origin).status == 200
    assert origin.requests[0]["authorization"] == "Bearer value"


def test_a_master_key(own_server, tmp_path):
    own_server.start().stop()
    key = (own_server.data / "private/master.key").read_text()
    (tmp_path / "key").write_bytes(as_on_windows("\n" + key.upper()))
    assert own_server.start("--master-key", tmp_path / "key").api.sandbox_ids() == []


@pytest.mark.parametrize("save", [str.encode, as_on_windows], ids=["clean", "windows"])
def test_a_dockerfile_and_what_it_ignores(server, api, tmp_path, save):
    dockerfile = "from scratch\n\nCopy . \\\n\n  /all\ncopy <<END /note\nline\nEND\n"
    (tmp_path / "Dockerfile").write_bytes(save(dockerfile))
    (tmp_path / ".dockerignore").write_bytes(save("Dockerfile\n\n.dockerignore\n"))
    (tmp_path / "kept").touch()
    succeed(server, "template", "build", "-t", name := unique_name(), tmp_path)
    files = Files(api.create(template=name))
    assert (files.names("/all"), files.get("/note")) == (["/all/kept"], b"line\n")
