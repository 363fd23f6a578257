"""What the baseline SDK lacks."""

import os

import pytest
from e2b import Sandbox, SandboxException, Secret, Template
from helpers import SERVER, every, serve_in, sh, unique, visit


def test_fork(create):
    parent = create()
    parent.files.write("mark", "inherited")
    children = parent.fork(count=2, timeout=300)
    assert len({parent.sandbox_id, *(child.sandbox_id for child in children)}) == 3
    for child in children:
        assert sh(child, "echo $(<mark) $E2B_SANDBOX_ID") == f"inherited {child.sandbox_id}"
        child.kill()


def test_a_pause_without_memory(create):
    sandbox = create()
    sh(sandbox, "echo kept >file; touch /dev/shm/lost")
    sandbox.pause(keep_memory=False)
    assert sh(Sandbox.connect(sandbox.sandbox_id), "cat file; ls /dev/shm") == "kept"


def test_streamed_input(sandbox):
    running = sandbox.commands.run("wc -c", background=True, stdin=True)
    sandbox.commands.stream_input(running.pid, (b"x" * 50000 for _ in range(8)))
    running.close_stdin()
    assert running.wait().stdout == "400000\n"


def test_file_metadata_and_entries_in_events(sandbox):
    sandbox.files.make_dir("watched")
    watch = sandbox.files.watch_dir("watched", include_entry=True)
    written = sandbox.files.write("watched/file", "abc", metadata={"Colour": "red"})
    assert written.metadata == sandbox.files.get_info("watched/file").metadata == {"colour": "red"}
    assert watch.get_new_events()[-1].entry.size == 3


def test_a_port_that_speaks_tls(create):
    sandbox = create(network={"https_ports": [8000]})
    sh(sandbox, "openssl req -x509 -newkey ed25519 -nodes -subj /CN=x -keyout tls.pem -out tls.pem")
    secure = (
        "import ssl; tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)\n"
        "tls.load_cert_chain('tls.pem')\n"
        "server.socket = tls.wrap_socket(server.socket, server_side=True)\nprint("
    )
    serve_in(sandbox, SERVER.replace("print(", secure))
    assert visit(sandbox).json()["x-forwarded-proto"] == "https"


def test_secrets_and_rules(create):
    """The caller checks what its origin has received."""
    name, host = unique(), os.environ["AIRLOCK_TEST_ORIGIN"]
    assert Secret.fill(Secret.create(name, "first-value", metadata={"a": "b"})) == Secret.fill(name)
    assert name in [secret.name for secret in every(Secret.list(limit=1))]
    rules = {host: [{"transform": {"headers": {"X-Key": f"key {Secret.fill(name)}"}}}]}
    sandbox = create(network={"rules": rules})
    sh(sandbox, f"curl -fsS https://{host}/first")
    assert Secret.update(name, "second-value").metadata == {"a": "b"}
    sh(sandbox, f"curl -fsS https://{host}/second")
    sandbox.update_network({"deny_out": ["0.0.0.0/0"]})
    assert sh(sandbox, f"curl -fs https://{host}/third || echo refused") == "refused"
    assert Secret.destroy(name)
    assert not Secret.exists(name)


def test_listing_and_deleting_templates():
    name = unique()
    built = Template.build(Template().from_base_image(), name, tags=["v1"])
    assert name in [each.template_id for each in every(Template.list(limit=1))]
    assert Template.get_info(name).template_id == name
    assert [each.build_id for each in every(Template.list_builds(name))] == [built.build_id]
    assert Template.delete(name)
    assert not Template.delete(name)


def test_iam_is_refused_by_name(create):
    token = Secret.iam_token(audience="example", token_type="JWT-SVID")
    with pytest.raises(SandboxException, match="does not support iam"):
        create(iam={"tokens": {"one": token}})
