"""Real programs work through the gateway, with nothing set up for it."""

import hashlib
import os
import shutil
import uuid

import pytest
import registries
from egress import placeholder_rule, policy, set_policy, store_secret
from harness import eventually
from outside import HOST_ADDRESS
from peers import BUILT, install_node
from registries import Origin, basic, files, git, greeting, private, redirect

BEARER = 'curl -fsS -H "Authorization: Bearer $TOKEN"'

# What Python does by default from 3.13 on.
STRICT_PYTHON = """
import http.client, os, ssl, sys
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
connection = http.client.HTTPSConnection(sys.argv[1], context=context)
connection.request("GET", "/python", headers={"Authorization": "Bearer " + os.environ["TOKEN"]})
print(connection.getresponse().read().decode())
"""

NODE_CLIENTS = """
const url = process.argv[1], headers = {authorization: `Bearer ${process.env.TOKEN}`};
fetch(`${url}/fetch`, {headers}).then(reply => reply.text()).then(text => {
    console.log(text);
    require("https").get(`${url}/https`, {headers}, reply => reply.pipe(process.stdout));
});
"""


@pytest.fixture
def guest(shared_sandbox):
    return shared_sandbox


@pytest.fixture
def token():
    return uuid.uuid4().hex


def allow(guest, origin, *others, token=None):
    """With a token, the guest's $TOKEN stands for it at the first origin."""
    rules = []
    if token:
        rules = [placeholder_rule(origin.name, store_secret(guest.api, token, origin.name))]
    set_policy(guest, policy(*(each.name for each in (origin, *others)), rules=rules))


@pytest.fixture
def service(outside, guest, token):
    """It greets those who bring the token."""
    name, application = f"{uuid.uuid4().hex}.clients.test", private(f"Bearer {token}", greeting)
    origin = Origin(outside, name, application, alpn=("h2", "http/1.1"))
    allow(guest, origin, token=token)
    return origin


@pytest.mark.main_path
@pytest.mark.parametrize("version", ["1.1", "2"])
def test_curl(guest, service, token, version):
    url = f"https://{service.name}"
    output = guest.sh(f"{BEARER} --http{version} -w ' %{{http_version}}\n' {url}/a {url}/b")
    assert output.splitlines() == [f"hello {version}"] * 2
    assert service.paths() == ["/a", "/b"]
    assert service.values("authorization") == {f"Bearer {token}"}


def test_curl_offers_h2c_and_is_served_without_it(outside, guest):
    origin = Origin(outside, "h2c.clients.test", greeting)
    allow(guest, origin)
    assert guest.sh(f"curl -fsS --http2 -w ' %{{http_version}}' {origin.name}") == "hello 1.1"
    assert origin.values("upgrade") == {None}


@pytest.mark.parametrize("source", ["/tmp/upload", "-"], ids=["sized", "chunked"])
def test_curl_uploads_after_100_continue(outside, guest, source):
    origin = Origin(outside, "upload.clients.test", greeting)
    allow(guest, origin)
    digest = guest.sh("head -c 3000000 /dev/urandom | tee /tmp/upload | sha256sum").split()[0]
    output = guest.sh(
        "curl -fsSi --http1.1 -H 'Expect: 100-continue' --expect100-timeout 100 "
        f"-T {source} https://{origin.name}/upload </tmp/upload"
    )
    assert [line[9:12] for line in output.splitlines() if line.startswith("HTTP")] == ["100", "200"]
    assert [hashlib.sha256(request.body).hexdigest() for request in origin.received] == [digest]


def test_git_clones_and_pushes_a_private_repository(outside, guest, token, tmp_path):
    repository = tmp_path / "private"
    git(tmp_path, "init", "-q", "-b", "main", repository)
    (repository / "data").write_bytes(data := os.urandom(300_000))
    git(repository, "add", "data")
    git(repository, "commit", "-qm", "First")
    backend = private(basic("agent", token), registries.git_backend(tmp_path))
    origin = Origin(outside, "git.clients.test", backend)
    allow(guest, origin, token=token)

    # Past 1 MiB, git sends a push in chunks.
    output = guest.sh(f"""set -e
        git clone -q "https://agent:$TOKEN@{origin.name}/private" && cd private
        sha256sum <data
        head -c 1500000 /dev/urandom >data
        git -c user.name=agent -c user.email=agent@git.test commit -qam Second
        git push -q origin HEAD:pushed
        git rev-parse HEAD
        cat .git/config""")
    assert output.split()[0] == hashlib.sha256(data).hexdigest()
    assert output.splitlines()[1] == git(repository, "rev-parse", "pushed", text=True).strip()
    assert token not in output
    assert origin.values("authorization") == {None, basic("agent", token)}
    assert "chunked" in origin.values("transfer-encoding")


def test_pip_installs_from_an_index_whose_files_are_elsewhere(outside, guest, token):
    page, wheel = registries.python_index("answer", "print(42)", "https://wheels.clients.test")
    index = Origin(outside, "index.clients.test", private(basic("agent", token), page))
    wheels = Origin(outside, "wheels.clients.test", wheel)
    allow(guest, index, wheels, token=token)
    guest.sh(f'pip install --index-url "https://agent:$TOKEN@{index.name}/simple" answer')
    assert guest.sh("python3 -m answer") == "42"
    assert index.received[0].path == "/simple/answer/"
    assert index.values("authorization") == {basic("agent", token)}
    assert wheels.paths() == ["/answer-1.0-py3-none-any.whl"]
    assert wheels.values("authorization") == {None}


def test_apt_installs_over_redirected_http_and_over_https(outside, guest, tmp_path):
    # apt pipelines its requests when it wants several packages from a host.
    names = [f"plain{n}" for n in range(6)]
    mirror = Origin(outside, "mirror.clients.test", registries.apt_repository(tmp_path, names))
    front = Origin(outside, "apt.clients.test", redirect(f"http://{mirror.name}"))
    secure = Origin(outside, "secure.clients.test", registries.apt_repository(tmp_path, ["secure"]))
    allow(guest, front, mirror, secure)
    guest.sh(f"""set -e
        printf 'deb [trusted=yes] %s ./\\n' http://{front.name} https://{secure.name} \\
            >/etc/apt/sources.list
        apt-get update --error-on=any
        apt-get install -y {" ".join(names)} secure""")
    assert guest.sh("cat /opt/plain* /opt/secure").split() == [*names, "secure"]
    for origin, scheme, packages in (
        (front, "http", names),
        (mirror, "http", names),
        (secure, "https", ["secure"]),
    ):
        # Once each: apt would hide a broken pipeline by asking again.
        fetched = sorted((r.scheme, r.path) for r in origin.received if r.path.endswith(".deb"))
        assert fetched == [(scheme, f"/{name}.deb") for name in packages]


@pytest.fixture(scope="module")
def node(outside, shared_sandbox):
    """Puts Node in the guest, and gives its environment."""
    image = (BUILT / "node.squashfs").read_bytes()
    origin = Origin(outside, "node.clients.test", files({"/image": image}))
    allow(shared_sandbox, origin)
    shared_sandbox.sh(f"curl -fsS -o /opt/node.squashfs http://{origin.name}/image")
    install_node(shared_sandbox, "/opt/node.squashfs")
    # Debian's build would use the system's roots; Node's own builds do not.
    return {"NODE_OPTIONS": "--use-bundled-ca"}


def test_node_fetch_and_https(guest, node, service, token):
    output = guest.sh(["node", "-e", NODE_CLIENTS, f"https://{service.name}"], env=node)
    assert output.split() == ["hello", "hello"]
    assert service.paths() == ["/fetch", "/https"]
    assert service.values("authorization") == {f"Bearer {token}"}


def test_npm_installs_a_private_scoped_package(outside, guest, node, token):
    host, source = "npm.clients.test", "module.exports = 42"
    registry = registries.npm_registry("@team/answer", source, f"https://{host}")
    origin = Origin(outside, host, private(f"Bearer {token}", registry))
    allow(guest, origin, token=token)
    guest.sh(
        f"""set -e
        mkdir project && cd project
        printf '%s\\n' registry=https://{host} '//{host}/:_authToken=${{TOKEN}}' >.npmrc
        npm install --no-audit --no-update-notifier @team/answer""",
        env=node,
    )
    assert guest.sh("cat project/node_modules/@team/answer/index.js") == source
    assert origin.paths() == ["/@team%2fanswer", "/@team/answer/-/1.0.0.tgz"]
    assert origin.values("authorization") == {f"Bearer {token}"}


def check_curl_and_python(guest, service, token, **body):
    service.received.clear()
    assert guest.sh(f"{BEARER} https://{service.name}/curl", **body) == "hello"
    assert guest.sh(["python3", "-c", STRICT_PYTHON, service.name], **body) == "hello"
    assert service.paths() == ["/curl", "/python"]
    assert service.values("authorization") == {f"Bearer {token}"}


@pytest.mark.parametrize("user", ["root", "user"])
def test_curl_and_strict_python(guest, service, token, user):
    check_curl_and_python(guest, service, token, user=user)


def test_curl_and_strict_python_straight_after_a_wake(guest, service, token):
    check_curl_and_python(guest, service, token)
    guest.do("suspend", "wake")
    check_curl_and_python(guest, service, token)


def test_ssh_through_a_name_rule_with_its_port(outside, link, peers):
    name = "ssh.clients.test"
    address = outside.host(name)
    for key in ("/host", "/client"):
        peers.run(outside, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
    peers.write("/known", f"{name} {peers.path('/host.pub').read_text()}")
    peers.write("/sshd.conf", f"ListenAddress {address}\nAuthorizedKeysFile /client.pub\n")
    peers.path("/run/sshd").mkdir(parents=True)
    sshd = ["/usr/sbin/sshd", "-De", "-f", "/sshd.conf", "-h", "/host"]
    ssh = ["ssh", "-i", "/client", "-oUserKnownHostsFile=/known", f"-oHostKeyAlias={name}"]

    link.allow({"domain": name, "ports": [22]})
    with peers.serving(outside, address, 22, *sshd):
        seen = peers.run(link, *ssh, "-oBatchMode=yes", *link.resolve(name), "echo $SSH_CONNECTION")
    assert seen.split()[::2] == [HOST_ADDRESS, address]


def test_psql_with_its_own_tls_through_a_port_rule(outside, link, peers):
    name = "db.clients.test"
    address = outside.host(name)
    peers.run(outside, "initdb", "--no-sync", "--auth=trust", "/tmp/db", user="nobody")
    peers.write("/tmp/db/pg_hba.conf", "hostssl all all all trust\n")
    peers.write("/origins.pem", outside.authority.root.read_text())
    peers.write("/db.pem", outside.authority.issue(name).read_text(), 0o600)
    shutil.chown(peers.path("/db.pem"), 65534)
    postgres = ["postgres", "-D", "/tmp/db", "-F", "-h", address, "-k", "", "-l"]
    postgres += ["--ssl-cert-file=/db.pem", "--ssl-key-file=/db.pem"]

    link.allow({"domain": name, "ports": [5432]})
    with peers.serving(outside, address, 5432, *postgres, user="nobody"):
        eventually(lambda: "ready" in peers.path("/tmp/db/postmaster.pid").read_text())
        [resolved] = link.resolve(name)
        # Only the origin's own certificate passes this check.
        target = f"user=nobody dbname=postgres host={name} hostaddr={resolved}"
        target += " sslmode=verify-full sslrootcert=/origins.pem"
        seen = peers.run(link, "psql", "-Atc", "select inet_client_addr(), 6 * 7", target)
    assert seen == f"{HOST_ADDRESS}|42"
