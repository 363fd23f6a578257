"""What people write and what is stored."""

import bz2
import gzip
import json
import lzma
import struct
import tarfile

PLAIN = {"header_name": "b", "value": "plain"}
RULE = {
    "rule_id": "orders",
    "destination": {"exact_host": "api.shop.test", "port": 443, "path_prefix": "/orders"},
    "supported_http_methods": ["GET", "PUT"],
    "credential_header_bindings": [
        {"header_name": "authorization", "secret": "SHOP", "value_template": "Bearer ${secret}"},
        {"header_name": "a", "credential_reference_id": "sec-1", "basic_username": "me"},
        PLAIN,
    ],
    "credential_placeholders": [{"env": "TOKEN", "secret": "SHOP"}],
    "final": True,
}
WIDE_RULE = {"destination": {"wildcard_host": "*.shop.test"}, "credential_placeholders": []}
SHOP = [{"wildcard_domain": "*.shop.test"}, {"domain": "db.shop.test", "ports": [22, 443]}]
RANGES = [{"cidr": "10.9.0.0/16", "port": 22}, {"ip": "198.51.100.7"}, {"cidr": "fd00::/8"}]
PROFILE = {"mandatory": True, "only": SHOP, "deny": RANGES, "tls_interception": "on"}


def policy(own, *asked, **around):
    return [json.dumps({"policy": own, **around}), *asked]


NARROW = [
    {"domain": "a.test", "methods": ["GET"], "paths": ["/docs/", "/@a%2fb"]},
    {"git": "a.test:443/team/app.git", "write": True, "branches": ["agent/*"]},
    {"sandbox": "db", "name": "shop", "ports": [5432]},
]
COMMAND = f"{'0' * 40} {'1' * 40} refs/heads/agent/a\0report-status"
GIT = {
    "refs": ["GET", "/team/app/info/refs?service=git-upload-pack", ""],
    "push": ["POST", "/team/app.git/git-receive-pack", f"{len(COMMAND) + 4:04x}{COMMAND}0000PACK"],
    "batch": ["POST", "/team/app.git/info/lfs/objects/batch", '{"operation": "download"}'],
}

POLICY = {
    "names": policy({"version": "v1", "egress": {"allow": SHOP}}, "DB.shop.test.", "198.51.100.7"),
    "ranges": policy(
        {"egress": {"allow": RANGES}}, "", "10.9.0.1", eligible=[{"cidr": "10.0.0.0/8"}]
    ),
    "open": policy(
        {
            "egress": {"default_action": "allow", "deny": SHOP},
            "tls_interception": "off",
            "tls_interception_exemptions": SHOP,
        },
        "a.test",
        "127.0.0.1",
    ),
    "profile": policy({"profiles": ["a"]}, "a.shop.test", "", profiles=[PROFILE, {"allow": SHOP}]),
    "secrets": policy(
        {"network_credential_rules": [RULE]}, "api.shop.test", "", "/orders/@a%2fb?c"
    ),
    "header-twice": policy(
        {"network_credential_rules": [RULE | {"credential_header_bindings": 2 * [PLAIN]}]}
    ),
    "narrow": policy(
        {"egress": {"allow": NARROW, "deny": NARROW[:1]}},
        "a.test",
        "",
        "/docs/caf%C3%A9;v=1?_method=PUT&access_token=a",
    ),
    "no-path": policy({"egress": {"allow": NARROW, "deny": NARROW[:1]}}, "a.test", "", ""),
    "exclusive": policy(
        {"network_credential_rules": [RULE | {"exclusive": True}]},
        "api.shop.test",
        "",
        "Basic bWU6bWluZQ==",
    ),
    "wide-rule": policy({"network_credential_rules": [WIDE_RULE]}, "a.shop.test", "", "/"),
}

STAGES = """\
ARG A=1
FROM --platform=linux/amd64 registry.test:5000/a/b:${A:-c} AS one
RUN --mount=type=cache,target=/a echo "$A" 'b' \\
  # a comment
  ${A##*/} ${A%.*} ${E:+b} ${B?unset}
FROM http://localhost/a@sha256:{digest}
COPY --from=one --chown=a:b ["a", "b"]
env B="b c" C=\\$d
SHELL ["sh", "-c"]
EXPOSE 80
RUN --mount=type=tmpfs,dst=/a,size=1.5m --mount=type=secret,id=a/b,mode=440,uid=1,required \\
  --mount="from=one,src=${A//./_},target=/b c",rw --network=none true
ADD --chmod=u=rwX,go-w https://me@git.test/a.git?tag=v1&submodules=false#:docs /a
ONBUILD COPY --parents <<END /e
text
END
"""
HEREDOCS = "FROM a\nRUN cat <<-A 3<<'B' << C\n\t$A\n\tA\n$b\nB\nC\nCOPY <<E /e\n${A}\nE\n"
STEPS = [
    {"run": {"command": "true", "user": "me"}},
    {"env": {"vars": {"A": "it's"}}},
    {"package_install": {"manager": "apt", "packages": ["a"], "extra_args": ["-q"]}},
    {"playwright_install": {"browsers": ["a"]}},
    {"copy": {"dest": "/a", "inline_bytes_base64": "YQ=="}},
    {"copy": {"dest": "/b", "blob_sha256": 64 * "a"}},
    {"set_runtime": {"apps": [{"name": "a", "command": ["a"]}]}},
    {"clear_runtime": {}},
]
DOCKERFILE = {
    "many-heredocs": ["FROM a\nRUN " + 33 * "<<A " + 33 * "\nA"],
    "bare-cr": ["FROM a\rRUN b\r"],
    "stages": [STAGES.replace("{digest}", 64 * "a")],
    "heredocs": [HEREDOCS],
    "windows": ["\ufeff# escape=`\r\nFROM a\r\nRUN a `\r\n b\r\n"],
    "recipe": [json.dumps({"origin": {"from_template": {"base": "a"}}, "steps": STEPS})],
    "scratch": [json.dumps({"origin": "from_scratch", "steps": STEPS[:6]})],
}


def entry(name, kind=tarfile.REGTYPE, data=b"", **details):
    info = tarfile.TarInfo(name)
    info.type, info.size, info.mode = kind, len(data), 0o755
    for detail, value in details.items():
        setattr(info, detail, value)
    return info, data


def tar(*entries, form=tarfile.PAX_FORMAT):
    packed = b"".join(info.tobuf(form) + data + bytes(-len(data) % 512) for info, data in entries)
    return packed + bytes(1024)


FOLDER, FILE = entry("a", tarfile.DIRTYPE), entry("a/b", data=b"contents")
LINKS = tar(
    FOLDER,
    FILE,
    entry("c", tarfile.SYMTYPE, linkname="/a"),
    entry("c/d", tarfile.LNKTYPE, linkname="a/b"),
)
NOTES = {"SCHILY.xattr.user.a": "b", "mtime": "1.5", "uid": "70000"}


def overlaid(name, attribute, value):
    headers = {f"SCHILY.xattr.trusted.overlay.{attribute}": value}
    return entry(name, tarfile.DIRTYPE, pax_headers=headers)


ARCHIVES = {
    "upper": [
        LINKS,
        tar(overlaid("a", "opaque", "y"), entry("c", tarfile.CHRTYPE)),
        tar(overlaid("d", "redirect", "a"), overlaid("d/e", "redirect", "/a")),
    ],
    "links": [LINKS],
    "notes": [tar(entry(".", tarfile.DIRTYPE), entry("é", data=bytes(9), pax_headers=NOTES))],
    "overrides": [
        tar(entry("a", tarfile.SYMTYPE, linkname=120 * "b", gid=1 << 30)),
        tar(entry("c", data=bytes(9), pax_headers={"size": "9"})),
    ],
    "long-names": [
        tar(
            entry(120 * "a", tarfile.SYMTYPE, linkname=120 * "b", uid=1 << 30),
            form=tarfile.GNU_FORMAT,
        )
    ],
    "devices": [
        tar(entry("a", tarfile.CHRTYPE, devmajor=1, devminor=3), entry("b", tarfile.FIFOTYPE))
    ],
    "whiteouts": [
        LINKS,
        tar(entry("a/e"), entry("a/.wh..wh..opq"), entry(".wh.c")),
        tar(entry("a")),
    ],
    "escape": [tar(entry("a", tarfile.SYMTYPE, linkname=".."), FILE), tar(entry("../b"))],
    "far-escape": [tar(entry("a", tarfile.SYMTYPE, linkname="../.."), FILE)],
    "absolute-escape": [tar(entry("a", tarfile.SYMTYPE, linkname="/proc/self/cwd"), FILE)],
    "packed": [gzip.compress(LINKS, mtime=0), bz2.compress(tar(FILE)), lzma.compress(tar(FILE))],
    "zstd": [
        b"\x28\xb5\x2f\xfd\0\x50" + (len(tar(FILE)) << 3 | 1).to_bytes(3, "little") + tar(FILE)
    ],
}
LAYERS = {
    f"{way}-{name}": [bytes([number]) + first, *rest]
    for number, way in ((0, "image"), (1, "copy"), (2, "changes"), (4, "copies"))
    for name, (first, *rest) in ARCHIVES.items()
}

DIGEST = 64 * "a"
MANIFEST = {
    "format": 1,
    "vmm": {"name": "qemu", "version": "10.0.2", "accelerator": "tcg", "digest": DIGEST},
    "cpu": "emulated",
    **dict.fromkeys(["kernel", "initramfs", "modules", "image"], DIGEST),
    "size": {"vcpu": 1, "memory_mib": 256, "disk_mib": 1024},
}
MEMORY = {"name": "memory", "mode": 256, "size": 9, "bytes": 9, "base": "b", "pieces": [DIGEST]}
LISTING = (
    "<ListBucketResult><IsTruncated>true</IsTruncated><Contents><Key>root/&#xe9;&amp;&#97;</Key>"
    "<Size>9</Size><LastModified>2026-01-02T03:04:05.000Z</LastModified></Contents>"
    "<NextContinuationToken>a</NextContinuationToken></ListBucketResult>"
)
SNAPSHOT = {
    "manifest": ["\0" + json.dumps(MANIFEST)],
    "checksums": ["\1" + json.dumps({"format": 1, "files": {"memory": f"{3:016x}"}}), bytes(3)],
    "index": ["\2" + json.dumps({"needs": ["b"], "files": [MEMORY]})],
    "object": ["\2", b"ALPARCEL\1\0\0\0" + bytes(60)],
    "piece": [b"\3" + struct.pack("<QIBQIB", 0, 3, 0, 3, 1, 1) + 4096 * b"a"],
    "listing": ["\4" + LISTING],
}

AWS = {
    "signed": [
        "AWS4-HMAC-SHA256 Credential=airlock-AWS_ACCESS_KEY_ID-placeholder/20200101/eu-west-1/s3/"
        "aws4_request, SignedHeaders=host;x-amz-date, Signature=00",
        "z=1&a=%2F&flag&b=c+d",
        "arn:aws:secretsmanager:eu-west-1:123456789012:secret:shop-AbCdEf",
    ],
}

SEEDS = {
    "aws": AWS,
    "dockerfile": DOCKERFILE,
    "git": GIT,
    "layers": LAYERS,
    "policy": POLICY,
    "snapshot": SNAPSHOT,
}
