"""Which of Docker's logins leave the client, and which registries get them."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from harness import ENVIRONMENT, airlock, refusal
from image_registries import BASIC, LOGIN, blob_for, reply, serve_https
from images import Layout, imported, layer_of

HUB = "https://index.docker.io/v1/"
ANN = {"username": "ann", "password": "sesame"}
# The protocol of docker-credential-helpers, over a folder with a file for each address.
HELPER = """#!/bin/sh
[ "$1" = get ] || exit 2
cat "$STORE/$(od -An -tx1 | tr -d ' \\n')" 2>/dev/null && exit
echo 'credentials not found in native keychain'
exit 1
"""


def auth(text):
    return {"auth": base64.b64encode(text.encode()).decode()}


class Docker:
    """A user's Docker settings, and a server that only notes the logins that it is sent."""

    def __init__(self, folder, url, bodies):
        self.folder, self.url, self.bodies, self.said = folder, url, bodies, ""

    def helper(self, name, script=HELPER):
        path = self.folder / f"docker-credential-{name}"
        path.write_text(script)
        path.chmod(0o755)

    def store(self, address, user, secret):
        answer = {"ServerURL": address, "Username": user, "Secret": secret}
        (self.folder / address.encode().hex()).write_text(json.dumps(answer))

    def sent(self, config, *arguments, **options):
        text = config if isinstance(config, str) else json.dumps(config)
        (self.folder / "config.json").write_text(text)
        env = {
            "AIRLOCK_URL": self.url,
            "AIRLOCK_TOKEN": "key",
            "DOCKER_CONFIG": str(self.folder),
            "STORE": str(self.folder),
            "PATH": f"{self.folder}:{ENVIRONMENT['PATH']}",
        }
        self.said = airlock("template", *arguments, env=env, **options).stderr.decode()
        return self.bodies.pop()["registry_logins"] if self.bodies else None


@pytest.fixture
def docker(tmp_path):
    bodies = []

    class Recorder(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            reply(self, 400)

    with HTTPServer(("127.0.0.1", 0), Recorder) as recorder:
        threading.Thread(target=recorder.serve_forever, args=(0.01,)).start()
        yield Docker(tmp_path, f"http://127.0.0.1:{recorder.server_port}", bodies)
        recorder.shutdown()


def test_the_tokens_of_a_web_login_stay_on_the_machine(docker):
    tokens = {f"{HUB}{kind}-token": auth(f"ann:{kind}") for kind in ("access", "refresh")}
    for auths in ({HUB: auth(LOGIN), **tokens}, {**tokens, HUB: auth(LOGIN)}):
        assert docker.sent({"auths": auths}, "import", "team/app") == {"docker.io": ANN}
    assert docker.sent({"auths": tokens}, "import", "team/app") == {}

    entry = {**auth("nobody:"), "identitytoken": "refresh"}
    assert docker.sent({"auths": {"a.test": entry}}, "import", "a.test/app") == {}
    assert "login for a.test is a refresh token" in docker.said


def test_a_dockerfile_gets_only_the_logins_of_the_hosts_that_it_names(docker):
    auths = {host: auth(LOGIN) for host in ("https://A.test/v2/", "b.test", "ta.test", "c.test")}
    text = b"ARG R\nFROM a.test/x\nFROM ${R:-b.test}/x\nFROM data.test/x\nFROM c.test.example/x"
    sent = docker.sent({"auths": auths}, "build", "-t", "a", "-f", "-", input=text)
    assert sent == {"a.test": ANN, "b.test": ANN}


def test_credential_helpers_are_asked(docker):
    docker.helper("general")
    docker.helper("own", """#!/bin/sh\necho noise >&2; echo '{"Username":"o","Secret":"wn"}'""")
    docker.store(HUB, "ann", "sesame")
    docker.store(f"{HUB}refresh-token", "ann", "refresh")
    docker.store("a.test", "ann", "sesame")
    docker.store("token.test", "<token>", "refresh")
    config = {
        "auths": {HUB: {}, f"{HUB}refresh-token": {}, "file.test": auth(LOGIN)},
        "credsStore": "general",
        "credHelpers": {"own.test": "own"},
    }
    own = {"username": "o", "password": "wn"}
    for host, login in {"docker.io": ANN, "a.test": ANN, "file.test": ANN, "own.test": own}.items():
        assert docker.sent(config, "import", f"{host}/app") == {host: login}
        assert "warning" not in docker.said
    assert docker.sent(config, "import", "token.test/app") == {}
    sent = docker.sent(config, "build", "-t", "a", "-f", "-", input=b"FROM own.test/app")
    assert sent == {"docker.io": ANN, "own.test": own}


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (None, "docker-credential-x, which has the login for a.test, is not in $PATH"),
        ("echo the keyring is locked; exit 1", "failed: the keyring is locked"),
        ("""echo '{"Secret": "sesame"'""", "is no JSON object"),
        ("""echo '{"Secret": "sesame"}'; exit 1""", "docker-credential-x failed\n"),
    ],
)
def test_a_broken_helper_is_named_and_a_public_image_is_still_tried(docker, script, words):
    if script:
        docker.helper("x", f"#!/bin/sh\n{script}")
    assert docker.sent({"credsStore": "x"}, "import", "a.test/app") == {}
    assert (words in docker.said, "sesame" in docker.said) == (True, False), docker.said


def test_a_file_as_people_write_it(docker):
    def sent(config, *flags):
        return docker.sent(config, "import", *flags, "a.test/app")

    for entry in (auth(f"{LOGIN}\n"), ANN, {"Auth": auth(LOGIN)["auth"] + "\n"}):
        text = json.dumps({"Auths": {"a.test": entry}}, indent=2).replace("\n", "\r\n")
        assert sent(f"\ufeff{text}") == {"a.test": ANN}
    assert sent("") == {}
    assert sent({"auths": {"a.test": {"auth": LOGIN}}}) is None
    assert "config.json: the auth for a.test must be USER:PASSWORD in base64" in docker.said
    assert sent("{broken", "--creds", LOGIN) == {"a.test": ANN}


def test_a_challenge_after_a_redirect_is_answered_without_the_first_login(
    server, outside, tmp_path
):
    layout = Layout(tmp_path / "layout")
    layout.image(layer_of(("a", b"")))
    shown_to_mirror, grants = set(), [b'{"token": "t"}']

    def as_mirror(handler):
        shown_to_mirror.add(handler.headers["Authorization"])
        if handler.path.startswith("/token"):
            return reply(handler, 200, grants[0])
        if handler.headers["Authorization"] == "Bearer t":
            return reply(handler, 200, blob_for(layout, handler))
        return reply(handler, 401, **{"WWW-Authenticate": f'Bearer realm="https://{mirror}/token"'})

    def as_registry(handler):
        if handler.headers["Authorization"] != BASIC:
            return reply(handler, 401, **{"WWW-Authenticate": "Basic"})
        return reply(handler, 307, Location=f"https://{mirror}{handler.path}")

    mirror, registry = serve_https(outside, as_mirror), serve_https(outside, as_registry)
    imported(server, f"{registry}/a", "--creds", LOGIN)
    assert shown_to_mirror == {None, "Bearer t"}

    grants[0] = b'{"token": "useless"}'
    said = refusal(server, "template", "import", "--creds", LOGIN, f"{registry}/a")
    assert f"{mirror} answered 401" in said
