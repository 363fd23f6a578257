"""PostgreSQL over TLS, from a server that has given up root and so cannot open its own files."""

import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, ENVIRONMENT, ROOT, SANITIZER_REPORT, eventually, status_of, tool
from outside import Authority

NOBODY = 65534
PORT = 15432
LOGIN = "airlock:swordfish"
CONNECTED = "SELECT count(*) FROM pg_stat_activity JOIN pg_stat_ssl USING (pid) WHERE ssl"


class Database:
    """It takes only TLS, under the name `localhost`."""

    def __init__(self, folder, home):
        self.folder, self.home = folder, home
        self.authority = Authority(home, "ours")
        self.key = home / "key"  # one for all servers, because the first may leave a seal
        self.key.write_text(secrets.token_hex(32))
        self.key.chmod(0o600)
        self.script("create")
        for name, source in (
            ("own.pem", self.authority.issue("localhost")),
            ("roots.pem", self.authority.root),
        ):
            shutil.copy(source, folder / name)
            os.chown(folder / name, NOBODY, NOBODY)
            (folder / name).chmod(0o600)
        (folder / "data/pg_hba.conf").write_text(
            "local all postgres trust\n"
            "hostssl strict all all scram-sha-256 clientcert=verify-ca\n"
            "hostssl airlock all all scram-sha-256\n"
        )

    def script(self, verb, *arguments):
        return tool(ROOT / "tests/postgres", verb, self.folder, *arguments).decode().strip()

    def start(self):
        files = "--ssl-cert-file=../own.pem --ssl-key-file=../own.pem --ssl-ca-file=../roots.pem"
        self.script("start", f"-h 127.0.0.1 -p {PORT} -l {files}")
        self.ask("CREATE DATABASE strict OWNER airlock")

    def ask(self, statement):
        return self.script("run", "psql", "-p", str(PORT), "-XAtqc", statement)

    def refusal_of(self, url, **env):
        """What an API server says of the URL, or None if it connects."""
        key, log = self.key, self.home / "log"
        env = {
            "HOME": str(self.home),
            "AWS_ACCESS_KEY_ID": "a",
            "AWS_SECRET_ACCESS_KEY": "b",
            **env,
        }
        eventually(lambda: self.ask(CONNECTED) == "0")
        with log.open("w") as file:
            server = subprocess.Popen(
                [
                    *(BUILD / "airlock", "serve", "--role", "api", "--listen", "127.0.0.1:0"),
                    *("--peer-listen", "127.0.0.1:0", "--master-key", key, "--join-token", key),
                    *("--database", url, "--blobs", "s3://bucket?endpoint=http://127.0.0.1:1"),
                ],
                env={**ENVIRONMENT, **env},
                cwd=self.home,
                stderr=file,
            )
        try:
            eventually(lambda: "database: " in log.read_text() or self.ask(CONNECTED) != "0")
            assert not SANITIZER_REPORT.search(log.read_text())
            if "database: " in log.read_text():
                return log.read_text()
            assert status_of(server.pid)["Uid"][0] == str(NOBODY)
            return None
        finally:
            server.kill()
            server.wait()


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    """Its `home` is root's alone, as a user's is after `sudo -E`."""
    home = tmp_path_factory.mktemp("home")
    home.chmod(0o700)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        made = Database(Path(folder), home)
        try:
            made.start()
            yield made
        finally:
            made.script("stop")


def url_with(options, host="localhost", login=LOGIN, name="airlock"):
    return f"postgres://{login}@{host}:{PORT}/{name}?{options}"


def test_the_systems_roots_serve_when_no_file_is_named(database):
    system = {"SSL_CERT_FILE": str(database.authority.root)}
    for options in ("sslmode=verify-full", "sslrootcert=system"):
        assert database.refusal_of(url_with(options), **system) is None
        assert "certificate verify failed" in database.refusal_of(url_with(options))
        other_name = url_with(options, host="127.0.0.1")
        assert "does not match host name" in database.refusal_of(other_name, **system)


def test_the_systems_roots_never_serve_without_a_check_of_the_name(database):
    system = {"SSL_CERT_FILE": str(database.authority.root)}
    assert "root certificate file" in database.refusal_of(url_with("sslmode=verify-ca"), **system)
    weak = url_with("sslmode=require&sslrootcert=system")
    assert "needs sslmode=verify-full" in database.refusal_of(weak, **system)
    assert database.refusal_of(url_with("sslmode=require")) is None


@pytest.mark.main_path
def test_a_named_root_serves_although_only_root_can_read_it(database):
    root = database.authority.root
    verified = url_with("sslmode=verify-full")
    assert database.refusal_of(f"{verified}&sslrootcert={root}") is None
    assert database.refusal_of(verified, PGSSLROOTCERT=root.name) is None
    assert "nowhere.pem" in database.refusal_of(f"{verified}&sslrootcert=nowhere.pem")
    other = f"{verified}&sslrootcert={Authority(database.home, 'other').root}"
    assert "certificate verify failed" in database.refusal_of(other, SSL_CERT_FILE=str(root))

    home = database.home / "another"
    (home / ".postgresql").mkdir(parents=True)
    shutil.copy(root, home / ".postgresql/root.crt")
    assert database.refusal_of(verified, HOME=str(home)) is None


def test_so_do_a_clients_certificate_and_a_password_file(database):
    own, passwords = database.authority.issue("airlock"), database.home / "passwords"
    passwords.write_text(f"*:*:*:{LOGIN}\n")
    options = f"sslmode=verify-full&sslrootcert={database.authority.root}&passfile={passwords}"
    url = url_with(options, login="airlock", name="strict")
    assert "valid client certificate" in database.refusal_of(url)
    assert database.refusal_of(f"{url}&sslcert={own}&sslkey={own}") is None
