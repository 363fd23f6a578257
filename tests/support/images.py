"""Container images for the tests, and ways to compare what becomes of them."""

import gzip
import hashlib
import io
import json
import tarfile
from functools import cache

from guest_files import Files, archive_of
from harness import succeed, tool, unique_name
from peers import BUILT

from client import WAIT, expect

OCI = "application/vnd.oci.image"
FOLDER = {"type": tarfile.DIRTYPE, "mode": 0o755}


def link(target, kind=tarfile.SYMTYPE):
    return {"type": kind, "linkname": target}


@cache
def busybox():
    return tool("tar", "-xOf", BUILT / "servers.tar", "./bin/busybox")


def layer_of(*entries):
    """As archive_of, but an entry may also be (name, contents, attributes)."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.PAX_FORMAT) as tar:
        for name, *parts in entries:
            data = next((part for part in parts if isinstance(part, bytes)), b"")
            info = tarfile.TarInfo(name)
            info.size, info.mtime = len(data), 1_500_000_000
            for key, value in (parts[-1] if isinstance(parts[-1], dict) else {}).items():
                setattr(info, key, value)
            tar.addfile(info, io.BytesIO(data))
    return out.getvalue()


@cache
def base_layer():
    """Like Alpine's: BusyBox and little else."""
    applets = "sh cat chmod cp echo env grep httpd id ln ls mkdir mount mv pwd rm sleep touch wget"
    applets += " dd hostname ping ps tr unshare"
    return layer_of(
        ("bin/busybox", busybox(), {"mode": 0o755}),
        *((f"bin/{name}", link("busybox")) for name in applets.split()),
        ("etc/passwd", b"root:x:0:0::/root:/bin/sh\nann:x:1234:2345::/home/ann:/bin/sh\n"),
        ("etc/group", b"root:x:0:\nanns:x:2345:\nstaff:x:50:\n"),
        ("etc/resolv.conf", link("../run/resolver/resolv.conf")),
    )


class Layout:
    """An OCI layout."""

    def __init__(self, folder):
        self.folder, self.manifests = folder, []
        (folder / "blobs/sha256").mkdir(parents=True)
        (folder / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')

    def path(self, descriptor):
        return self.folder / "blobs" / descriptor["digest"].replace(":", "/")

    def blob(self, media, data):
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
        descriptor = {"mediaType": f"{OCI}.{media}", "digest": digest, "size": len(data)}
        self.path(descriptor).write_bytes(data)
        return descriptor

    def manifest(self, *layers, architecture="amd64", **config):
        """A layer is tar, or a descriptor."""
        self.layers = [
            each
            if isinstance(each, dict)
            else self.blob("layer.v1.tar+gzip", gzip.compress(each, 1))
            for each in layers
        ]
        plain = [each for each in layers if isinstance(each, bytes)]
        sums = [f"sha256:{hashlib.sha256(each).hexdigest()}" for each in plain]
        platform = {"os": "linux", "architecture": architecture}
        whole = {**platform, "config": config, "rootfs": {"type": "layers", "diff_ids": sums}}
        manifest = {
            "schemaVersion": 2,
            "config": self.blob("config.v1+json", whole),
            "layers": self.layers,
        }
        return {**self.blob("manifest.v1+json", manifest), "platform": platform}

    def index(self, *manifests):
        return self.blob(
            "index.v1+json",
            {"schemaVersion": 2, "mediaType": f"{OCI}.index.v1+json", "manifests": manifests},
        )

    def tag(self, name, descriptor):
        self.manifests.append(
            {**descriptor, "annotations": {"org.opencontainers.image.ref.name": name}}
        )
        (self.folder / "index.json").write_text(
            json.dumps({"schemaVersion": 2, "manifests": self.manifests})
        )
        return f"oci:{self.folder}:{name}"

    def image(self, *layers, **config):
        return self.tag(f"v{len(self.manifests)}", self.manifest(*layers, **config))


def imported(server, source, *flags, **options):
    name = unique_name()
    succeed(server, "template", "import", *flags, source, name, **options)
    return name


def digest_of(api, name):
    return expect(api.get(f"/v1/templates/{name}"), 200)["variants"][0]["content_hash"]


def image_of(server, name):
    """The file of a template's image."""
    query = "SELECT image FROM variants WHERE digest = ?"
    [(image,)] = server.sql(query, digest_of(server.api, name).removeprefix("sha256:"))
    return server.state / "artifacts" / image


def assert_sound(image):
    assert b"? no" not in tool("/sbin/e2fsck", "-fn", image)


def start_build(api, name, context=None, **body):
    """Returns its path. `context` is as for archive_of."""
    reply = api.post(f"/v1/templates/{name}/builds", json={"context": context is not None, **body})
    path = f"/v1/builds/{expect(reply, 202)['job_id']}"
    if context is not None:
        expect(api.request("PUT", f"{path}/context", content=archive_of(*context)), 200)
    return path


def finish_build(api, path):
    expect(api.get(path, headers=WAIT, timeout=None), 200)
    return expect(api.get(path, params={"log_offset": 0}), 200)


def described(archive, with_times):
    """Everything about a tree that an image keeps."""
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        return {
            member.name: (
                member.type,
                oct(member.mode),
                member.uid,
                member.gid,
                member.linkname,
                member.devmajor,
                member.devminor,
                member.isreg() and hashlib.md5(tar.extractfile(member).read()).hexdigest(),
                member.isreg() and with_times and int(member.mtime),
                {k: v for k, v in member.pax_headers.items() if k.startswith("SCHILY.xattr.")},
            )
            for member in tar
        }


def tree_in(sandbox, folder, with_times=True):
    return described(Files(sandbox).get(f"/{folder}", "archive"), with_times)


def tree_at(root, folder, with_times=True):
    archive = tool("tar", "-c", "--sort=name", "--xattrs", "--xattrs-include=*", "-C", root, folder)
    return described(archive, with_times)
