"""Java trusts the gateway by itself, wherever and whenever it is installed."""

import hashlib
import ssl

import pytest
from apt_mirror import install_command, mirror
from egress import ROOT_IN_GUEST, placeholder_rule, policy, store_secret
from guest_files import Files
from harness import PATIENCE, unique_name
from peers import BUILT
from registries import Origin, basic, files, private

OTHER_ROOT = "/usr/share/ca-certificates/mozilla/ISRG_Root_X1.crt"
MAKE_PKCS12 = f"openssl pkcs12 -export -nokeys -certpbe NONE -in {OTHER_ROOT}"


def jks(body, password="changeit"):
    body = b"\xfe\xed\xfe\xed\0\0\0\2" + body
    return body + hashlib.sha1(password.encode("utf-16-be") + b"Mighty Aphrodite" + body).digest()


@pytest.fixture
def home(shared_sandbox):
    """A runtime whose `java` is cat, which shows the key store as Java would find it."""
    home = f"/opt/{unique_name()}"
    shared_sandbox.sh(f"mkdir -p {home}/bin {home}/lib/security && cp /bin/cat {home}/bin/java")
    return home


def store_at_start(box, home, **body):
    result = box.run([f"{home}/bin/java", f"{home}/lib/security/cacerts"], **body)
    assert (result.exit_code, result.stderr) == (0, b"")
    return result.stdout


def test_a_jks_store_gets_the_root_once_and_keeps_its_attributes(shared_sandbox, home):
    box, store = shared_sandbox, f"{home}/lib/security/cacerts"
    Files(box).write(store, jks(b"\0\0\0\0"))
    box.sh(f"chown user {store} && chmod 604 {store} && touch -d @1000 {store}")
    root = ssl.PEM_cert_to_DER_cert(box.sh(f"cat {ROOT_IN_GUEST}"))
    entry = b"\0\0\0\2\0\x10added-by-airlock" + bytes(8) + b"\0\5X.509" + len(root).to_bytes(4)
    for _ in range(2):
        assert store_at_start(box, home, user="nobody") == jks(b"\0\0\0\1" + entry + root)
    assert box.sh(f"stat -c '%U %a %Y' {store}") == "user 604 1000"


def test_a_store_that_cannot_be_written_is_covered(shared_sandbox, home):
    box = shared_sandbox
    Files(box).write(f"{home}/lib/security/cacerts", jks(b"\0\0\0\0"))
    box.sh(f"mount --bind -o ro {home} {home}")
    assert b"added-by-airlock" in store_at_start(box, home)
    box.sh(f"umount --recursive {home}")


def test_a_pkcs12_store_gets_the_root_beside_its_own(shared_sandbox, home):
    box, store = shared_sandbox, f"{home}/lib/security/cacerts"
    box.sh(f"{MAKE_PKCS12} -nomac -passout pass: -out {store}")
    listing = box.sh(f"{home}/bin/java {store} | openssl pkcs12 -nomacver -passin pass:")
    for root in OTHER_ROOT, ROOT_IN_GUEST:
        assert box.sh(f"cat {root}") in listing


def test_a_store_that_is_damaged_or_locked_is_left_alone(shared_sandbox, home):
    box = shared_sandbox
    locked = box.run(f"{MAKE_PKCS12} -passout pass:own").stdout
    assert locked
    for store in locked, locked[:100], jks(b"\0\0\0\0", "own"), jks(b""), jks(b"")[:10], b"":
        Files(box).write(f"{home}/lib/security/cacerts", store)
        assert store_at_start(box, home) == store


POM = "<project><modelVersion>4.0.0</modelVersion>{}<packaging>pom</packaging></project>"
PARENT = "<groupId>test</groupId><artifactId>parent</artifactId><version>1</version>"
PARENT_PATH = "/test/parent/1/parent-1.pom"
SETTINGS = """<settings>
  <mirrors><mirror><id>mock</id><mirrorOf>*</mirrorOf><url>https://maven.test</url></mirror></mirrors>
  <servers><server>
    <id>mock</id><username>agent</username><password>${env.TOKEN}</password>
  </server></servers>
</settings>"""
# On a busy machine, an emulated JVM's first handshake can begin later than the gateway waits for.
RETRY = "-Dmaven.wagon.http.retryHandler"
MAVEN = (
    f"mvn -B -q -s settings.xml {RETRY}.class=default "
    f"{RETRY}.nonRetryableClasses=java.net.UnknownHostException"
)


@pytest.mark.slow
@pytest.mark.timeout(1800 * PATIENCE)
def test_maven_fetches_from_a_private_repository_with_any_jdk(api, outside):
    parent = POM.format(PARENT).encode()
    digest = hashlib.sha1(parent).hexdigest().encode()
    contents = files({PARENT_PATH: parent, f"{PARENT_PATH}.sha1": digest})
    repository = Origin(outside, "maven.test", private(basic("agent", "real"), contents))
    rule = placeholder_rule(repository.name, store_secret(api, "real", repository.name))
    box = api.create(network_policy=policy(repository.name, mirror(outside), rules=[rule]))
    child = POM.format(f"<parent>{PARENT}</parent><artifactId>child</artifactId>")
    Files(box).write("/code/pom.xml", child.encode())
    Files(box).write("/code/settings.xml", SETTINGS.encode())
    Files(box).put("/opt/jdk.squashfs", (BUILT / "jdk.squashfs").read_bytes())

    def assert_maven_works(prefix, **body):
        maven = f"{MAVEN} -Dmaven.repo.local=/tmp/{unique_name()} validate"
        repository.received.clear()
        result = box.run(f"{prefix} {maven}", cwd="/code", **body)
        assert result.exit_code == 0, result.stdout
        assert b"Picked up" not in result.stderr
        assert f"{PARENT_PATH}.sha1" in repository.paths()

    def count_roots(home):
        listing = box.sh(f"{home}/bin/keytool -list -cacerts -storepass changeit")
        return listing.count("trustedCertEntry")

    box.sh(install_command("default-jre-headless", "maven"))
    assert_maven_works("sudo", user="user")
    assert count_roots("/usr") > 100

    box.sh("mkdir /opt/jdk && mount -o loop /opt/jdk.squashfs /opt/jdk")
    before = count_roots("/opt/jdk")
    assert_maven_works("cp -a /opt/jdk /code/jdk && JAVA_HOME=/code/jdk", user="user")
    assert_maven_works("JAVA_HOME=/opt/jdk")
    assert count_roots("/code/jdk") == count_roots("/opt/jdk") == before + 1 > 100
