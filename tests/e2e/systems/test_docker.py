"""The stock template `docker`, with images from a registry behind the gateway."""

import io
import json
import tarfile

import pytest
from guest_files import Files
from harness import PATIENCE, succeed, unique_name
from image_registries import push, registry
from images import Layout, base_layer, imported, layer_of
from peers import BUILT

LONG = 1800 * PATIENCE
pytestmark = [pytest.mark.slow, pytest.mark.timeout(LONG)]

POSTGRES = "/usr/lib/postgresql/15/bin"
SERVE = f"""{POSTGRES}/initdb -A trust --no-sync /tmp/data
echo 'host all all all trust' >>/tmp/data/pg_hba.conf
exec {POSTGRES}/postgres -D /tmp/data -h '*' -k /tmp"""


def postgres_layer():
    """PostgreSQL and its libraries out of the tests' servers, without its compiler."""
    wanted = ("./lib", "./usr/lib/x86_64", "./usr/lib/postgresql", "./usr/share/postgresql")
    wanted += ("./usr/share/zoneinfo",)
    unwanted = ("LLVM", "libz3", "bitcode", "perl", "gconv", "/man/")
    out = io.BytesIO()
    with tarfile.open(BUILT / "servers.tar") as servers, tarfile.open(None, "w", out) as layer:
        for member in servers:
            if member.name.startswith(wanted) and not any(u in member.name for u in unwanted):
                layer.addfile(member, servers.extractfile(member) if member.isreg() else None)
    return out.getvalue()


def create(server, template, *hosts):
    """The first create of a template boots Docker, which takes longer than the API client waits."""
    allowed = [f"--allow={host}" for host in hosts]
    made = succeed(server, "create", "--template", template, *allowed, timeout=LONG)
    return server.api.sandbox(made.stdout.decode().strip())


@pytest.fixture(scope="module")
def docker(server, tmp_path_factory):
    layout = Layout(tmp_path_factory.mktemp("debian"))
    layer = layout.blob("layer.v1.tar", (BUILT / "docker.tar").read_bytes())
    base = imported(server, layout.image(layer), timeout=LONG)
    succeed(server, "template", "stock", "docker", f"--build-arg=BASE={base}", timeout=LONG)
    return "docker"


@pytest.fixture(scope="module")
def images(peers, outside, tmp_path_factory):
    """The host of a registry that has `small` and `postgres`."""
    layout = Layout(tmp_path_factory.mktemp("images"))
    deletion = layer_of(("bin/.wh.ping", b""), ("tmp", {"type": tarfile.DIRTYPE, "mode": 0o1777}))
    small = layout.image(base_layer(), deletion)
    postgres = layout.image(base_layer(), deletion, postgres_layer(), User="ann")
    with registry(peers, outside, address=outside.host()) as plain:
        push(small, f"{plain}/small")
        push(postgres, f"{plain}/postgres")
    with registry(peers, outside) as host:
        yield host


def test_containers_and_build_steps_trust_the_gateway(server, api, docker, images, origin):
    box = create(server, docker, images, origin.name)
    origin.answer(b"trusted")
    # The container has no certificates at all, and borrows only the sandbox's programs.
    libraries = "$(ldd /usr/bin/curl | grep -o '/[^ ]*')"
    box.sh(f"mkdir /ctx && cp -L --parents /usr/bin/curl {libraries} /ctx")
    fetch = f"curl -fsS https://{origin.name}/"
    text = f"FROM {images}/small\nCOPY . /\nRUN {fetch} >/fetched\n"
    Files(box).put("/ctx/Dockerfile", text.encode())
    box.sh("docker build -t built /ctx")
    box.sh("docker run -d --name one built sleep 1000")
    assert box.sh("docker exec one cat /fetched") == "trusted"
    assert box.sh(f"docker exec one {fetch}") == "trusted"
    assert box.sh(f"docker run --rm --user ann built {fetch}", user="user") == "trusted"
    assert "airlock" not in box.sh("docker image inspect built")


FETCH_IN_JAVA = """class Fetch { public static void main(String[] url) throws Exception {
    new java.net.URL(url[0]).openStream().transferTo(System.out);
    System.out.print(System.getProperty("own"));
} }"""


def test_java_in_a_container_trusts_the_gateway(server, api, docker, images, origin):
    box = create(server, docker, images, origin.name)
    origin.answer(b"trusted ")
    Files(box).put("/srv/jdk.squashfs", (BUILT / "jdk.squashfs").read_bytes())
    Files(box).put("/srv/Fetch.java", FETCH_IN_JAVA.encode())
    # The agent does not watch an overlay, so it misses this runtime as it does an image's own.
    box.sh("mkdir jdk packed empty && mount -o loop jdk.squashfs packed", cwd="/srv")
    box.sh("mount -t overlay -o lowerdir=packed:empty none jdk", cwd="/srv")
    borrowed = "-v /srv:/srv -v /usr/lib:/lib -v /usr/lib64:/lib64"
    run = f"docker run --rm {borrowed} -e JAVA_TOOL_OPTIONS=-Down=kept {images}/small"
    java = f"/srv/jdk/bin/java -XX:TieredStopAtLevel=1 /srv/Fetch.java https://{origin.name}/"
    assert box.sh(f"{run} {java}") == "trusted kept"


def test_pulled_images_are_saved_and_dockerd_starts_again(server, api, docker, images):
    box = create(server, docker, images)
    box.sh(f"docker pull {images}/small")
    name = unique_name()
    succeed(server, "template", "save", box.id, name, timeout=LONG)
    copy = create(server, name)
    assert copy.sh("docker info --format {{.Driver}}") == "overlay2"
    programs = copy.sh(f"docker run --rm --pull never {images}/small ls /bin").split()
    assert "sh" in programs
    assert "ping" not in programs


def test_each_fork_of_a_compose_application_keeps_its_own_rows(server, api, docker, images):
    box = create(server, docker, images)
    image = f"{images}/postgres"
    check = {
        "test": ["CMD", f"{POSTGRES}/pg_isready", "-h", "db"],
        "interval": "30s",
        "retries": 90,
    }
    services = {
        "db": {"image": image, "command": ["sh", "-c", SERVE], "healthcheck": check},
        "app": {"image": image, "command": ["sleep", "9999"]},
    }
    Files(box).put("/srv/compose.yaml", json.dumps({"services": services}).encode())
    box.sh("docker compose up --wait", cwd="/srv")

    def sql(sandbox, statement):
        psql = f"{POSTGRES}/psql -h db -Atc"
        return sandbox.sh(f'docker exec srv-app-1 {psql} "{statement}" postgres')

    sql(box, "CREATE TABLE notes (note text); INSERT INTO notes VALUES ('before')")
    copies = dict(zip(("a", "b", "c"), (box, *box.fork(2)), strict=True))
    for note, copy in copies.items():
        sql(copy, f"INSERT INTO notes VALUES ('{note}')")
    for note, copy in copies.items():
        assert sql(copy, "SELECT note FROM notes").split() == ["before", note]
