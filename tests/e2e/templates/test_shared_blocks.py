"""An image is made on its base, and shares that base's blocks."""

import os
import random
import re
import tarfile

import pytest
from accounts import new_client, new_org
from harness import Server, eventually, refusal, succeed, tool, unique_name
from image_registries import blob_for, reply, serve_https
from images import (
    FOLDER,
    Layout,
    assert_sound,
    base_layer,
    digest_of,
    finish_build,
    image_of,
    imported,
    layer_of,
    link,
    start_build,
    tree_at,
    tree_in,
)

MIB = 1 << 20
MARKED = {"pax_headers": {"SCHILY.xattr.user.a": "b" * 300}}
SECRET = b"a secret that was deleted " * 400
TREE = layer_of(
    ("t", FOLDER),
    *((f"t/{name}/inner/deep/file", name.encode()) for name in "abcdefgh"),
    ("t/a/linked", b"linked", MARKED),
    ("t/twin", link("t/a/linked", tarfile.LNKTYPE)),
    ("t/first", b"shared"),
    ("t/second", link("t/first", tarfile.LNKTYPE)),
    ("t/third", link("t/first", tarfile.LNKTYPE)),
    ("t/marked", b"x", MARKED),
    ("t/marked-folder", {**FOLDER, **MARKED}),
    ("t/secret", SECRET),
    ("t/was-file", b"x"),
    ("t/was-link", link("h")),
    ("t/through", link("/t/h")),
    ("t/large/file", os.urandom(4 * MIB)),
    *((f"t/many/{n:040}", b"") for n in range(300)),
)


def unshared_bytes(image):
    """Those that no other file has, by the file system's own account."""
    listing = tool("/sbin/filefrag", "-sv", "-b4096", image).decode()
    extents = re.findall(r"^ *\d+:.*?:.*?: *(\d+):(.*)$", listing, re.MULTILINE)
    assert extents
    return sum(4096 * int(length) for length, flags in extents if "shared" not in flags)


def contents_of(image):
    """Without its holes."""
    with image.open("rb") as file:
        fd, at, parts = file.fileno(), 0, []
        while True:
            try:
                start = os.lseek(fd, at, os.SEEK_DATA)
            except OSError:
                return b"".join(parts)
            at = os.lseek(fd, start, os.SEEK_HOLE)
            parts.append(os.pread(fd, at - start, start))


def built(api, text, context=None, **body):
    """Returns the finished build."""
    build = finish_build(api, start_build(api, unique_name(), context, dockerfile=text, **body))
    assert build["error"] is None
    return build


@pytest.fixture(scope="module")
def base(server, tmp_path_factory):
    return imported(server, Layout(tmp_path_factory.mktemp("base")).image(base_layer(), TREE))


@pytest.mark.main_path
def test_an_import_fetches_and_stores_only_the_layers_that_are_new(server, api, outside, tmp_path):
    layout = Layout(tmp_path)
    lower = layer_of(("lower", os.urandom(16 * MIB)))
    fetched, withheld = [], []

    def answer(handler):
        digest = handler.path.rpartition("/")[2]
        fetched.append(digest)
        if digest in withheld:
            return reply(handler, 404)
        return reply(handler, 200, blob_for(layout, handler))

    image = f"{serve_https(outside, answer)}/a"
    layout.image(lower, layer_of(("own", b"first")))
    first = imported(server, image)
    kept = layout.layers[0]
    withheld.append(kept["digest"])
    layout.manifests.clear()
    layout.image(kept, layer_of(("own", os.urandom(MIB))))
    second = imported(server, image)
    assert fetched.count(kept["digest"]) == 1
    assert image_of(server, second).stat().st_blocks * 512 > 17 * MIB
    assert_sound(image_of(server, second))

    # The cache has an image for each layer, which would share the top layer's blocks too.
    succeed(server, "template", "prune")
    eventually(lambda: MIB < unshared_bytes(image_of(server, second)) < 1.25 * MIB)

    # Naming a layer's digest gets it from nobody else's cache.
    withheld.clear()
    imported(server, image)
    withheld.append(kept["digest"])
    stranger = {"AIRLOCK_TOKEN": new_client(api, new_org(api)).key}
    assert "answered 404" in refusal(server, "template", "import", image, "a", env=stranger)
    assert "answered 404" in refusal(server, "template", "import", "--no-cache", image, first)


def random_layer(chance, files):
    """Changes one folder of t. `files` has the plain files so far, and is brought up to date."""
    top = f"t/{chance.randrange(4)}"
    folder = f"{top}/{chance.randrange(3)}"
    entries = [(top, FOLDER)]
    gone, whiteout = chance.choice(
        [
            (f"{top}/", f"{top}/.wh..wh..opq"),
            (f"{folder}/", f"{top}/.wh.{folder[-1]}"),
            *((f"{folder}/f{n}", f"{folder}/.wh.f{n}") for n in range(4)),
        ]
    )
    if any(name.startswith(gone) for name in files):
        entries.append((whiteout, b""))
        files -= {name for name in files if name.startswith(gone)}
    entries.append((folder, {**FOLDER, "uid": chance.randrange(3)}))
    for n in chance.sample(range(4, 9), 2) + chance.sample(range(4), 2):
        name = f"{folder}/f{n}"
        originals = sorted(files - {name})
        if originals and chance.random() < 0.3:
            entries.append((name, link(chance.choice(originals), tarfile.LNKTYPE)))
        else:
            entries.append((name, chance.randbytes(chance.randrange(20000)), MARKED))
        files.add(name)
    return layer_of(*entries)


def test_many_generations_give_umocis_tree_and_one_digest(server, api, tmp_path):
    layout, chance, files = Layout(tmp_path / "layout"), random.Random(1), set()
    layers = [base_layer(), layer_of(("t", FOLDER))]
    layers += [random_layer(chance, files) for _ in range(24)]
    layout.image(*layers)
    descriptors = layout.layers
    lower = imported(server, layout.image(*descriptors[:12]))
    source = layout.image(*descriptors)
    name = imported(server, source)
    assert digest_of(api, imported(server, source, "--no-cache")) == digest_of(api, name)

    succeed(server, "template", "rm", lower)
    assert_sound(image_of(server, name))
    tool("umoci", "unpack", "--image", f"{layout.folder}:v0", tmp_path / "theirs")
    assert tree_in(api.create(template=name), "t") == tree_at(tmp_path / "theirs/rootfs", "t")


GENERATIONS = (
    """cd /t
    mv a renamed; mv renamed/inner out-of-renamed; echo new >out-of-renamed/deep/file
    mv b swap; mv c b; mv swap c
    mv d/inner/deep early; rm -r d; mkdir d; echo new >d/only
    mkdir new; mv e new/e; mv f there; mv there f
    rm -r g; echo file >g; rm was-file was-link; mkdir was-file was-link
    echo changed >>first; rm second; ln first fourth; ln large/file hard
    chmod 4711 marked; chown 70000:70001 marked-folder; busybox mkfifo fifo; ln -s far link
    rm secret many/*7; touch .wh.h h/.wh..wh..opq /var/lib/docker/pulled""",
    """cd /t
    mv out-of-renamed renamed/back; mv new/e e; mv new e/inner/new; mv large moved
    rm -r b/inner many/*1* twin; mv h/inner b; rm -r h""",
)


def test_a_saved_sandbox_has_the_tree_that_its_overlay_showed(server, api, base):
    box = api.create(template=base)
    assert SECRET[:4096] in contents_of(image_of(server, base))
    for script in GENERATIONS:
        box.sh(f"set -e; {script}")
        name = unique_name()
        succeed(server, "template", "save", box.id, name)
        assert_sound(image_of(server, name))
        assert SECRET[:4096] not in contents_of(image_of(server, name))
        wanted = tree_in(box, "t")
        box.delete()
        box = api.create(template=name)
        assert tree_in(box, "t") == wanted
    assert box.sh("ls /var/lib/docker") == "pulled"
    assert unshared_bytes(image_of(server, name)) < MIB  # a renamed folder is not written again


COPIES = """COPY a /t/through
COPY a /t/marked
COPY a /t/first
COPY --chown=ann:staff --chmod=640 folder /t/through/new/deeper/
COPY --chown=7 folder /t/a
COPY over /t
COPY a /tmp
ADD pack.tar /t/unpacked
USER ann
WORKDIR /t/work
"""
CONTEXT = [
    ("a", b"a"),
    ("folder/inner/file", b"file"),
    ("folder/link", link("inner")),
    ("over/was-link", {**FOLDER, "mode": 0o750}),
    ("over/was-link/file", b"file"),
    ("over/marked-folder", FOLDER),
    ("pack.tar", layer_of(("one", b"1", MARKED), ("two", link("one", tarfile.LNKTYPE)))),
]


def test_copies_need_no_sandbox_and_give_the_tree_that_one_would(server, api, base):
    def sandboxes_made():
        return server.log().count("booted template"), server.sql("SELECT id FROM snapshots")

    before = sandboxes_made()
    direct = built(api, f"FROM {base}\n{COPIES}", CONTEXT)["template_name"]
    after = sandboxes_made()
    assert (after[0], set(after[1]) - set(before[1])) == (before[0], set())
    assert_sound(image_of(server, direct))

    # A later RUN keeps the steps in the build's sandbox.
    in_sandbox = built(api, f"FROM {base}\n{COPIES}RUN id", CONTEXT)["template_name"]
    ours, theirs = (api.create(template=name) for name in (direct, in_sandbox))
    for folder in ("t", "tmp"):
        assert tree_in(ours, folder, with_times=False) == tree_in(theirs, folder, with_times=False)


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("COPY a /t/marked/below", "/t/marked is not a folder"),
        ("COPY file /t", "t/h: a file cannot replace a folder"),
        ("COPY folder /t", "t/marked: a folder cannot replace a file"),
        ("COPY --chown=ann:none a /", "no user 'ann:none'"),
    ],
)
def test_a_copy_that_does_not_fit_the_image_is_refused(api, base, step, words):
    context = [("a", b""), ("file/h", b""), ("folder/marked", FOLDER)]
    path = start_build(api, unique_name(), context, dockerfile=f"FROM {base}\n{step}")
    assert words in finish_build(api, path)["error"]


def test_nothing_is_built_on_an_image_that_is_cut_short(server, api, tmp_path):
    name = imported(server, Layout(tmp_path).image(layer_of(("a", os.urandom(9)))))
    os.truncate(image_of(server, name), 16 << 30)
    path = start_build(api, unique_name(), [("a", b"")], dockerfile=f"FROM {name}\nCOPY a /")
    assert "the base image is damaged" in finish_build(api, path)["error"]
    succeed(server, "template", "rm", name)


def test_the_seed_grows_to_take_more_than_it_has_room_for(server, api):
    many = [(f"many/{n % 3}/{n}", b"") for n in range(5000)]
    text = """FROM seed
RUN rm -r /usr/share/doc /etc/issue; mv /usr/share/perl /opt; \\
    python3 -c "import socket; socket.socket(socket.AF_UNIX).bind('/etc/issue')"; \\
    dd if=/dev/urandom of=/large bs=1M count=48
COPY many /usr/bin/many/
"""
    name = built(api, text, many)["template_name"]
    assert_sound(image_of(server, name))
    look = "find /usr/bin/many -type f | wc -l; ls /opt; wc -c </large; ls /etc/issue* -d"
    said = api.create(template=name).sh(look).split()
    assert said == ["5000", "perl", str(48 * MIB), "/etc/issue.net"]

    small = built(api, "FROM seed\nCOPY a /", [("a", b"a")])["template_name"]
    assert_sound(image_of(server, small))
    assert unshared_bytes(image_of(server, small)) < MIB / 2


@pytest.mark.slow
def test_without_reflinks_only_whole_images_are_kept(tmp_path):
    folder = tmp_path / "data"
    folder.mkdir()
    tool("mount", "-t", "tmpfs", "-o", "size=4g", "none", folder)
    try:
        with Server(folder) as server:
            api = server.start("--storage", "plain").api
            base = imported(server, Layout(tmp_path / "layout").image(base_layer(), TREE))
            text = f"FROM {base}\nRUN mv /t/a /t/z\nCOPY a /t/z/\nCOPY a /t/b/"
            name = built(api, text, [("a", b"a")])["template_name"]
            assert server.sql("SELECT own_bytes = size_bytes FROM images") == [(1,), (1,)]
            assert_sound(image_of(server, name))
            assert api.create(template=name).sh("cat /t/z/linked /t/z/a /t/b/a") == "linkedaa"
    finally:
        tool("umount", "--lazy", folder)
