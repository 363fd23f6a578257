"""Container images become templates."""

import base64
import gzip
import json
import os
import tarfile
import zlib
from urllib.parse import parse_qs, urlsplit

import pytest
from egress import policy
from guest_files import Files
from harness import refusal, succeed, tool
from image_registries import BASIC, LOGIN, blob_for, push, registry, reply, serve_https
from images import (
    FOLDER,
    Layout,
    assert_sound,
    base_layer,
    busybox,
    digest_of,
    image_of,
    imported,
    layer_of,
    link,
    tree_at,
    tree_in,
)

CAPABILITY = bytes.fromhex("0100000200200000000000000000000000000000").decode()
LOWER = layer_of(
    ("t", FOLDER),
    ("t/kept", b"kept", {"uid": 70000, "gid": 70001, "mode": 0o6751}),
    ("t/twin", link("t/kept", tarfile.LNKTYPE)),
    ("t/first", b"shared"),
    ("t/second", link("t/first", tarfile.LNKTYPE)),
    (
        "t/marked",
        b"x",
        {
            "pax_headers": {
                "SCHILY.xattr.user.a": "b" * 300,
                "SCHILY.xattr.security.capability": CAPABILITY,
            }
        },
    ),
    ("t/holes", bytes(1 << 20) + b"x" + bytes(9000)),
    ("t/large", os.urandom(3 << 20)),
    ("t/gone", FOLDER),
    ("t/gone/deep/file", os.urandom(9000)),
    ("t/opaque/old", b"old"),
    ("t/opaque/inner/old", b"old"),
    ("t/was-folder/file", b"x"),
    ("t/was-file", b"x"),
    ("t/real", FOLDER),
    ("t/through", link("/t/real")),
    ("t/long", link("far/" * 40)),
    ("t/fifo", {"type": tarfile.FIFOTYPE}),
    ("t/device", {"type": tarfile.CHRTYPE, "devmajor": 10, "devminor": 300}),
    ("t/caf\udce9 " + "n" * 200, b"odd"),
    *((f"t/many/{n}", b"") for n in range(700)),
)
UPPER = layer_of(
    ("t", {**FOLDER, "mode": 0o1777}),
    ("t/.wh.gone", b""),
    ("t/first", b"alone"),
    ("t/opaque/inner/new", b"new"),
    ("t/opaque/.wh..wh..opq", b""),
    ("t/was-folder", b"a file"),
    ("t/was-file", FOLDER),
    ("t/through/file", b"by a link"),
    ("t/later", link("t/large", tarfile.LNKTYPE)),
    ("t/many/.wh.5", b""),
)
CONFIG = {
    "Env": ["A=b=c", "PATH=/bin"],
    "User": "ann",
    "WorkingDir": "/new/work",
    "Entrypoint": ["sh", "-c"],
    "Cmd": ["echo $A $(id -u):$(id -g) $PWD"],
}


@pytest.fixture
def layout(tmp_path):
    return Layout(tmp_path / "layout")


@pytest.fixture(scope="module")
def sample(server, tmp_path_factory):
    """Its source, and its template."""
    source = Layout(tmp_path_factory.mktemp("sample")).image(base_layer(), LOWER, UPPER, **CONFIG)
    return source, imported(server, source)


@pytest.fixture(scope="module")
def hub(peers, outside, sample):
    """An open registry that has the sample. Returns its host, and its address for pushing."""
    with registry(peers, outside) as host:
        address = outside.resolver.records[host][0][2]
        push(sample[0], f"{address}:443/team/sample:1")
        yield host, f"{address}:443"


def test_the_tree_is_what_umoci_makes_of_it(api, sample, tmp_path):
    tool("umoci", "unpack", "--image", sample[0].removeprefix("oci:"), tmp_path / "theirs")
    theirs = tree_at(tmp_path / "theirs/rootfs", "t")
    assert len(theirs) > 700
    assert tree_in(api.create(template=sample[1]), "t") == theirs


def test_the_file_system_is_sound(server, sample):
    assert_sound(image_of(server, sample[1]))


def test_its_settings_apply_and_can_be_overridden(server, api, sample):
    assert succeed(server, "run", "--template", sample[1]).stdout == b"b=c 1234:2345 /new/work\n"
    box = api.create(template=sample[1], env={"A": "own"})
    assert box.sh("echo $A $(id -u) $PWD", user="root", cwd="/") == "own 0 /"


def test_it_has_what_a_container_engine_would_give_it(api, sample, origin):
    box = api.create(template=sample[1], network_policy=policy(origin.name))
    origin.answer(b"from outside")
    assert box.sh(f"wget -qO- http://{origin.name}/") == "from outside"
    assert box.sh("touch /dev/shm/a /tmp/a; hostname -i") == "127.0.1.1"
    assert box.sh("grep -c BEGIN $SSL_CERT_FILE") == "1"


def test_an_image_needs_no_shell_and_no_etc(server, api, layout):
    box = api.create(
        template=imported(
            server, layout.image(layer_of(("busybox", busybox(), {"mode": 0o755})), User="65532")
        )
    )
    assert box.sh(["/busybox", "id", "-u"]) == "65532"
    Files(box).write("/a", b"x")
    # FUSE is a module, and there is no modprobe.
    box.sh(["/busybox", "sh", "-c", "exec 3<>/dev/fuse && /busybox grep -q fuse /proc/filesystems"])


@pytest.mark.parametrize("form", ["docker-archive", "oci-archive", "zstd", "gzipped stdin"])
def test_every_form_gives_the_same_image(server, api, sample, tmp_path, form):
    saved = tmp_path / "saved"
    kind = {"zstd": "oci", "gzipped stdin": "docker-archive"}.get(form, form)
    flags = ["--dest-compress-format=zstd", "--dest-compress"] if form == "zstd" else []
    plain = f"dir:{tmp_path}/plain"
    tool("skopeo", "copy", "--insecure-policy", "--dest-decompress", sample[0], plain)
    tool(
        "skopeo",
        "copy",
        "--insecure-policy",
        *flags,
        plain,
        f"{kind}:{saved}:a:1" if kind[0] == "d" else f"{kind}:{saved}:1",
    )
    if form == "zstd":
        assert any(blob.read_bytes().startswith(b"\x28\xb5") for blob in saved.glob("blobs/*/*"))
    name = (
        imported(server, "-", input=gzip.compress(saved.read_bytes(), 1))
        if "stdin" in form
        else imported(server, saved)
    )
    assert digest_of(api, name) == digest_of(api, sample[1])


def test_where_a_layer_is_cut_into_pieces_changes_nothing(server, api, layout):
    layer = layer_of(("holes", bytes(5 * 4096) + b"x"))
    members = b"".join(gzip.compress(layer[at : at + 3000]) for at in range(0, len(layer), 3000))
    whole, cut = (
        imported(server, layout.image(each))
        for each in (layer, layout.blob("layer.v1.tar+gzip", members))
    )
    assert digest_of(api, whole) == digest_of(api, cut)


def test_a_later_layer_replaces_a_folder_whole(server, api, layout):
    marked = {**FOLDER, "pax_headers": {"SCHILY.xattr.user.old": "b" * 300}}
    lower = layer_of(("t/marked", marked), ("t/was-folder/file", b""), ("t/other/file", b""))
    upper = layer_of(
        ("t/marked", FOLDER), ("t/was-folder", link("other")), ("t/was-folder/.wh.file", b"")
    )
    template = imported(server, layout.image(base_layer(), lower, upper))
    tree = tree_in(api.create(template=template), "t")
    assert (tree["t/marked"][-1], "t/other/file" in tree) == ({}, True)


def test_the_image_for_the_plainest_cpu_is_picked_and_no_attestation(server, api, layout):
    plain, newer = (layout.manifest(layer_of((name, b""))) for name in ("plain", "newer"))
    newer["platform"]["variant"] = "v3"
    wanted = digest_of(api, imported(server, layout.tag("plain", plain)))
    layout.manifests.clear()
    layout.manifests.append(
        {**layout.manifest(), "annotations": {"io.containerd.manifest.subject": plain["digest"]}}
    )
    layout.tag("both", layout.index(newer, plain))
    assert digest_of(api, imported(server, layout.folder)) == wanted


def test_an_artifact_is_no_image(server, layout):
    chart = {"config": layout.blob("chart", {"name": "a"}), "layers": []}
    source = layout.tag("chart", layout.blob("manifest.v1+json", chart))
    assert "not a container image" in refusal(server, "template", "import", source, "a")


def test_one_of_several_images_must_be_named(server, layout):
    layout.image(layer_of(("a", b"1")))
    layout.image(layer_of(("a", b"2")))
    assert "several images" in refusal(server, "template", "import", layout.folder, "a")
    assert "no image v7" in refusal(server, "template", "import", f"oci:{layout.folder}:v7", "a")


@pytest.mark.parametrize("auth", ["basic", "token"])
def test_a_registry_gets_its_login(server, api, peers, outside, hub, sample, auth, tmp_path):
    with registry(peers, outside, auth) as host:
        image = f"{host}/team/sample:1"
        for flags in ([], ["--creds", "ann:wrong"]):
            assert "answered 401" in refusal(server, "template", "import", *flags, image)
        name = imported(server, image, "--no-cache", "--creds", LOGIN)
        assert digest_of(api, name) == digest_of(api, sample[1])
        (tmp_path / "config.json").write_text(
            json.dumps({"auths": {host: {"auth": base64.b64encode(LOGIN.encode()).decode()}}})
        )
        imported(server, image, env={"DOCKER_CONFIG": str(tmp_path)})
    assert "sesame" not in server.log() + str(server.sql("SELECT * FROM builds"))


@pytest.mark.main_path
def test_run_imports_on_first_use_and_picks_our_architecture(server, hub, layout):
    def manifest(architecture):
        return layout.manifest(
            base_layer(), layer_of(("for", architecture.encode())), architecture=architecture
        )

    push(
        layout.tag("all", layout.index(manifest("arm64"), manifest("amd64"))),
        f"{hub[1]}/multi:1",
        "--format=v2s2",
    )
    first, second = (
        succeed(server, "run", "--image", f"{hub[0]}/multi:1", "cat", "/for") for _ in range(2)
    )
    assert (first.stdout, b"importing" in first.stderr) == (b"amd64", True)
    assert (second.stdout, second.stderr) == (b"amd64", b"")

    push(layout.tag("arm", manifest("arm64")), f"{hub[1]}/multi:arm")
    assert "linux/arm64" in refusal(server, "template", "import", f"{hub[0]}/multi:arm")
    assert "answered 404" in refusal(server, "template", "import", f"{hub[0]}/multi:none")


def test_a_private_registry_needs_the_operators_word(server, peers, outside, hub):
    with registry(peers, outside, address="10.99.0.5") as opened:
        imported(server, f"http://{opened}/team/sample:1")
    outside.resolver.point("inward.test", "10.1.0.5")
    for host in ("10.1.0.5:5000", "inward.test", f"localhost:{server.port}", "169.254.169.254"):
        assert "--allow-private" in refusal(server, "template", "import", f"{host}/a")


@pytest.fixture(scope="module")
def front(outside):
    """Two hosts, which each answer with `front.answer(handler)`."""

    class Front:
        pass

    Front.hosts = [serve_https(outside, lambda handler: Front.answer(handler)) for _ in range(2)]
    return Front


@pytest.mark.parametrize("before", ["", 'Basic realm="a", '])
def test_a_token_is_asked_for_what_the_challenge_names_but_only_to_pull(
    server, front, layout, before
):
    layout.image(layer_of(("a", b"")))
    scopes = "repository:mirror/a:pull repository:a:push"
    asked = []

    def answer(handler):
        if handler.path.startswith("/token"):
            asked.extend(parse_qs(urlsplit(handler.path).query)["scope"])
            return reply(handler, 200, b'{"token": "t"}')
        if handler.headers["Authorization"] == "Bearer t":
            return reply(handler, 200, blob_for(layout, handler))
        bearer = f'{before}Bearer realm="https://{front.hosts[1]}/token",scope="{scopes}"'
        return reply(handler, 401, **{"WWW-Authenticate": "Negotiate", "www-authenticate": bearer})

    front.answer = answer
    imported(server, f"{front.hosts[0]}/a")
    assert asked == ["repository:a:pull", "repository:mirror/a:pull"]


@pytest.mark.parametrize("has_ranges", [True, False])
def test_redirects_and_failures_are_followed_through(
    server, api, front, layout, sample, has_ranges
):
    layout.image(base_layer(), LOWER, UPPER, **CONFIG)
    seen = []

    def answer(handler):
        host, login, data = (
            handler.headers["Host"],
            handler.headers["Authorization"],
            blob_for(layout, handler),
        )
        if host == front.hosts[0] and login != BASIC:
            return reply(handler, 401, **{"WWW-Authenticate": "Basic"})
        if host == front.hosts[0] and "/blobs/" in handler.path:
            return reply(handler, 307, Location=f"https://{front.hosts[1]}{handler.path}")
        assert host == front.hosts[0] or login is None
        seen.append(handler.path)
        start = int(handler.headers.get("Range", "bytes=0-")[6:-1]) * has_ranges
        if seen.count(handler.path) == 1:
            return reply(handler, 503)
        return reply(
            handler,
            206 if start else 200,
            data[start:],
            len(data) // 2 if seen.count(handler.path) == 2 else None,
        )

    front.answer = answer
    name = imported(server, f"{front.hosts[0]}/a", "--no-cache", "--creds", LOGIN)
    assert digest_of(api, name) == digest_of(api, sample[1])


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"Location": "https://169.254.169.254/"}, "--allow-private"),
        ({"WWW-Authenticate": 'Bearer realm="https://10.1.0.5/"'}, "--allow-private"),
        ({"WWW-Authenticate": 'Bearer realm="http://a.test/"'}, "no HTTPS server"),
        ({"Location": "http://a.test/"}, "plain HTTP"),
        ({"Location": "again"}, "redirects over 8 times"),
    ],
)
def test_a_registry_cannot_send_us_just_anywhere(server, front, fields, words):
    front.answer = lambda handler: reply(handler, 302 if "Location" in fields else 401, **fields)
    assert words in refusal(server, "template", "import", f"{front.hosts[0]}/a")


@pytest.mark.parametrize("part", ["manifest", "layer", "longer layer"])
def test_what_does_not_match_its_digest_is_refused(server, front, layout, part):
    layout.image(layer_of(("a", os.urandom(1 << 20))))
    path = layout.path(layout.manifests[0] if part == "manifest" else layout.layers[0])
    data = path.read_bytes()
    path.write_bytes(data + b" " if part != "layer" else data[:99] + b"damage" + data[105:])
    front.answer = lambda handler: reply(handler, 200, blob_for(layout, handler))
    for source in (f"{front.hosts[0]}/a@{layout.manifests[0]['digest']}", layout.folder):
        assert "digest" in refusal(server, "template", "import", source, "a")


def test_an_archive_of_files_is_told_apart_from_an_image(server, tmp_path):
    archive = tmp_path / "root.tar"
    archive.write_bytes(layer_of(("bin/sh", b"")))
    assert "FROM scratch and ADD" in refusal(server, "template", "import", archive, "a")


def bomb():
    info, packer = tarfile.TarInfo("zeros"), zlib.compressobj(wbits=31)
    info.size = 20 << 30
    return (
        gzip.compress(info.tobuf(tarfile.GNU_FORMAT))
        + (packer.compress(bytes(1 << 26)) + packer.flush()) * 320
    )


def huge_header():
    info = tarfile.TarInfo("huge")
    info.size = 1 << 40
    return info.tobuf(tarfile.GNU_FORMAT)


@pytest.mark.parametrize(
    ("layers", "words"),
    [
        (lambda _: [layer_of()] * 129, "129 layers, and the limit is 128"),
        (lambda out: [{**out.blob("layer.v1.tar", b"x"), "size": 17 << 30}], "limit of 16 GiB"),
        (lambda out: [out.blob("layer.v1.tar+gzip", bomb())], "expands to over"),
        (lambda _: [huge_header()], "over 32 GiB"),
        (lambda _: [b"not tar" * 99], "not tar"),
        (lambda out: [out.blob("layer.v1.tar+gzip", gzip.compress(LOWER)[:-99])], "cut short"),
        (lambda _: [layer_of(("../a", b""))], "'..'"),
        (lambda _: [layer_of(("a", link("/etc/passwd", tarfile.LNKTYPE)))], "link to no file"),
        (lambda _: [layer_of(("a", link("a")), ("a/b", b""))], "not a folder"),
        (lambda _: [layer_of(("n" * 256, b""))], "too long"),
    ],
)
def test_a_bad_image_is_refused_and_leaves_nothing(server, layout, layers, words):
    before = sorted(os.listdir(server.state / "artifacts"))
    assert words in refusal(server, "template", "import", layout.image(*layers(layout)), "bad")
    assert server.api.get("/v1/templates/bad").status_code == 404
    assert set(os.listdir(server.state / "artifacts")) <= set(before)
    assert not list(server.state.glob("machines/imager-*"))


def test_a_link_in_a_layer_leads_no_further_than_the_image(server, api, layout, tmp_path):
    layer = layer_of(("out", link(f"../../..{tmp_path}")), ("out/planted", b"inside"))
    box = api.create(template=imported(server, layout.image(base_layer(), layer)))
    assert (box.sh(f"cat {tmp_path}/planted"), (tmp_path / "planted").exists()) == ("inside", False)
