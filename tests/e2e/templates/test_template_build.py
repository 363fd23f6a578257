"""Dockerfiles and recipes become templates."""

import base64
import hashlib
import lzma
import os
import signal
import subprocess

import pytest
from accounts import new_client
from egress import policy
from harness import eventually, refusal, succeed, tool, unique_name
from images import (
    FOLDER,
    Layout,
    base_layer,
    busybox,
    finish_build,
    imported,
    layer_of,
    link,
    start_build,
    tree_at,
    tree_in,
)

from client import WAIT, expect

RANDOM = "/proc/sys/kernel/random/uuid"
COMMON = r"""# syntax=docker/dockerfile:1
ARG BASE
ARG GREETING=hello
FROM ${BASE} AS maker
RUN mkdir -p /out/deep && echo made >/out/deep/file && ln /out/deep/file /out/twin \
    # a comment inside

    && ln -s deep/file /out/link && chmod 4711 /out/twin && touch /out/a.so /out/b.so

from $BASE as unused
run exit 1

FROM $BASE
ARG GREETING
ARG GIVEN=default
ENV A=1 B="two words" C='$A' \
    D=${GREETING:+set}${UNSET:-fallback}
ENV OLD form  with blanks
LABEL a=b
WORKDIR /t
WORKDIR app
COPY . ./all/
COPY --chown=ann:staff --chmod=640 src/*.c docs/ /t/mixed/
COPY ["with space.txt", "renamed"]
COPY linked-file followed
ADD pack.tar.xz unpacked/
COPY pack.tar.xz /t
COPY --from=maker /out /t/out
COPY --from=0 /out/*.so /t/libs/
SHELL ["/bin/sh", "-eu", "-c"]
RUN echo "$A|$B|$C|$D|$OLD|$GREETING|$GIVEN|$PWD" >env
RUN rm all/docs/old; mv all/docs moved; chmod 777 .
USER ann
RUN ["sh", "-c", "id -u >who"]
CMD echo "$B" ${GIVEN-}
"""


@pytest.fixture(scope="module")
def base(server, tmp_path_factory):
    """Its template, and its source."""
    source = Layout(tmp_path_factory.mktemp("base")).image(base_layer())
    return imported(server, source), source


def write_context(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return folder


def build(api, base, text, context=None, name=None, **body):
    name = name or unique_name()
    return finish_build(
        api, start_build(api, name, context, dockerfile=f"FROM {base[0]}\n{text}", **body)
    )


def sandbox_of(api, built):
    assert built["state"] == "succeeded", built["error"]
    return api.create(template=built["template_name"])


def test_the_tree_is_what_buildah_makes_of_it(server, api, base, tmp_path):
    context = write_context(
        tmp_path / "context",
        {
            "Dockerfile": COMMON.replace("\n", "\r\n"),
            ".dockerignore": "# a comment\r\n**/*.log\r\n/secret\r\n!secret/but-this\r\n*ocker*",
            "src/a.c": "a",
            "src/b.c": "b",
            "src/c.h": "c",
            "src/deep/x.log": "x",
            "docs/old": "old",
            "docs/inner/new": "new",
            "secret/key": "k",
            "secret/but-this": "t",
            "with space.txt": "s",
            "pack.tar.xz": lzma.compress(
                layer_of(("inner/packed", b"p", {"uid": 7, "mode": 0o604}))
            ),
        },
    )
    (context / "linked-file").symlink_to("src/a.c")
    (context / "src/a.c").chmod(0o755)
    os.chown(context / "src/b.c", 99, 99)
    name = unique_name()
    succeed(
        server,
        "template",
        "build",
        "-t",
        name,
        f"--build-arg=BASE={base[0]}",
        "--build-arg=GIVEN=given",
        context,
    )

    buildah = [
        "buildah",
        "--root",
        tmp_path / "root",
        "--runroot",
        tmp_path / "run",
        "--storage-driver=vfs",
    ]
    saved = f"docker-archive:{tmp_path}/base.tar"
    tool("skopeo", "copy", "--insecure-policy", base[1], f"{saved}:base:1")
    pulled = tool(*buildah, "pull", "-q", saved).decode().strip()
    tool(
        *buildah,
        "build",
        "--isolation=chroot",
        "--format=docker",
        "-t",
        "theirs",
        f"--build-arg=BASE={pulled}",
        "--build-arg=GIVEN=given",
        context,
    )
    root = tool(*buildah, "mount", tool(*buildah, "from", "theirs").strip()).decode().strip()
    box = api.create(template=name)
    assert tree_in(box, "t", with_times=False) == tree_at(root, "t", with_times=False)
    assert (
        box.sh("cat env who")
        == "1|two words|$A|setfallback|form  with blanks|hello|given|/t/app\n1234"
    )
    assert succeed(server, "run", "--template", name).stdout == b"two words\n"


def test_heredocs_and_scratch(api, base):
    text = """ENV V=value
RUN <<END
mkdir /out
echo $V >/out/script
END
RUN <<-END
\t#!/bin/busybox sh
\techo $0 >/out/shebang
\tEND
RUN cat <<ONE >/out/one && cat << 'TWO' >/out/two
$V
ONE
$V
TWO
COPY <<A <<"B" /out/
"$V" \\$V
A
$V
B
FROM scratch
COPY --from=0 / /
WORKDIR /out"""
    box = sandbox_of(api, build(api, base, text))
    wanted = ["value", "/dev/.airlock/script", "value", "$V", '"value" $V', "$V"]
    assert box.sh("cat script shebang one two A B").splitlines() == wanted


def test_what_container_images_take_for_granted(api, base):
    text = """RUN mkdir /run/sshd /o /x && rm -f /etc/machine-id && ln -sf /none /etc/resolv.conf
RUN --mount=type=cache,target=/cache echo x >/x/real && ln -s /x/real /o/a.so && ls /cache
FROM a
COPY --from=0 /o/*.so /none/* /libs/"""
    built = finish_build(
        api, start_build(api, "granted", dockerfile=f"FROM {base[0]} AS a\n{text}")
    )
    said = sandbox_of(api, built).sh("ls /run; cat /etc/resolv.conf; rm /x/real; cat /libs/a.so")
    assert said.splitlines() == ["sshd", "nameserver 169.254.0.22", "x"]


def test_a_shared_build_is_out_of_an_ordinary_keys_reach(server, api, base):
    plain = new_client(api)
    route = "/admin/api/v1/templates/everybodys/builds"
    body = {"recipe": {"origin": {"from_template": {"base": base[0]}}}}
    assert "no such template" in expect(api.post(route, json=body, headers=WAIT), 202)["error"]
    job = expect(api.post(route, json={"dockerfile": "FROM seed\nRUN sleep 999"}), 202)["job_id"]
    [(bench,)] = eventually(lambda: server.sql("SELECT id FROM sandboxes WHERE parent_id = ?", job))
    expect(plain.post(f"/v1/sandboxes/{bench}/commands", json={"command": ["id"]}), 404)
    expect(plain.post(f"/v1/builds/{job}:cancel"), 404)
    assert expect(api.post(f"/v1/builds/{job}:cancel", headers=WAIT), 202)["state"] == "cancelled"


def test_a_distributions_root_is_added_to_scratch(api, origin):
    root = layer_of(
        ("usr/bin/sh", busybox(), {"mode": 0o755}),
        ("usr/lib", FOLDER),
        *((name, link(f"usr/{name}")) for name in ("bin", "lib")),
        *((f"etc/{name}", b"the maker's") for name in ("hostname", "hosts", "resolv.conf")),
    )
    text = "FROM scratch\nADD root.tar.xz /\nRUN echo ran >/a"
    path = start_build(api, "distribution", [("root.tar.xz", lzma.compress(root))], dockerfile=text)
    assert finish_build(api, path)["error"] is None
    origin.answer(b"!")
    box = api.create(template="distribution", network_policy=policy(origin.name))
    assert box.sh(f"cat /a; readlink /lib; wget -qO- {origin.name}").split() == [
        "ran",
        "usr/lib",
        "!",
    ]


@pytest.mark.main_path
def test_steps_are_cached_until_something_changes(api, base):
    text = f"RUN cat {RANDOM} >/first\nCOPY a /\nARG X\nRUN cat {RANDOM} >/second"

    def again(data=b"1", **body):
        built = build(api, base, text, [("a", data), ("unrelated", os.urandom(9))], **body)
        return built["log"].count("==> cached"), built["content_hash"], built

    first, same, changed = again(), again(), again(b"2")
    assert (first[0], same[:2], changed[0]) == (0, (4, first[1]), 1)
    old, new = (
        sandbox_of(api, each[2]).sh("cat /first /second").split() for each in (first, changed)
    )
    assert (old[0] == new[0], old[1] == new[1]) == (True, False)
    assert again(build_args={"X": "y"})[0] == 2
    assert again(force=True)[0] == 0


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("FROM a\n\nONBUILD FROM x", "line 3: FROM cannot follow ONBUILD"),
        ("FROM a\nRUN a \\\n b\nfrobnicate", "line 4: the instruction frobnicate is not"),
        ("FROM a\nRUN --device=gpu x", "line 2: RUN --device is not supported"),
        ("FROM a\nRUN --mount=type=cache,traget=/a x", "has no option 'traget'"),
        ("FROM a\nRUN <<END\nx", "line 2: the heredoc END never ends"),
        ("FROM a\nSHELL bash", "line 2: SHELL needs a JSON array"),
        ("RUN x", "line 1: RUN comes before any FROM"),
        ("# nothing", "no FROM"),
        ("FROM a\rRUN x\r", "lines end in a bare CR"),
        ("# note\rFROM a\rRUN x\n", "lines end in a bare CR"),
        ("FROM a\r\nRUN tr -d '\r'\r\nfrobnicate", "line 3: the instruction frobnicate"),
        ("FROM a\n" + "ENV a=b\n" * 1000, "1000 instructions"),
    ],
)
def test_a_bad_dockerfile_is_refused_at_once(api, text, words):
    assert (
        words
        in expect(api.post("/v1/templates/a/builds", json={"dockerfile": text}), 400)["message"]
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("\nRUN echo last words; exit 7", "line 3: the command ended with status 7"),
        ("COPY missing /", "line 2: missing is not in the context"),
        ("COPY ../../etc/passwd /", "etc/passwd is not in the context"),
        ("COPY --from=5 a /", "5 is not an earlier stage"),
        ("COPY --chown=nobody-at-all a /", "no user 'nobody-at-all'"),
        ("ENV A=${B:?needed}", "line 2: B: needed"),
        ("ENV A='open", "a closing ' is missing"),
        ("ENV A=aaaaaaaaaaaaaaaa\n" + "ENV A=$A$A\n" * 40, "0 to 8192 bytes"),
        ("ENV A=" + "${B#a}" * 9, "may trim 8"),
        ("USER ghost\nRUN id", "line 3: cannot become user 'ghost'"),
    ],
)
def test_a_failed_step_names_its_line_and_leaves_nothing(server, api, base, text, words):
    before = (
        api.sandbox_ids(),
        os.listdir(server.state / "machines"),
        os.listdir(server.state / "snapshots"),
    )
    built = build(api, base, text, [("a", b"")])
    assert (built["state"], words in built["error"]) == ("failed", True), built
    assert "exit 7" not in text or "\nlast words\n" in built["log"]
    assert api.get(f"/v1/templates/{built['template_name']}").status_code == 404
    assert (
        api.sandbox_ids(),
        os.listdir(server.state / "machines"),
        os.listdir(server.state / "snapshots"),
    ) == before


def test_steps_are_under_a_policy_and_keep_no_secret(server, api, origin, decoy, tmp_path):
    value, name = unique_name() + "-secret", unique_name()
    origin.answer(b"payload")
    write_context(
        tmp_path,
        {
            "Dockerfile": f"""FROM seed
RUN --mount=type=secret,id=token,required \\
    curl -fsSH "Key: $(cat /run/secrets/token)" https://{origin.name}/a >/got
RUN ! curl -fsS https://{decoy.name}/ && echo $TOKEN >/placeholder
ADD --checksum=sha256:{hashlib.sha256(b"payload").hexdigest()} https://{origin.name}/file.txt?a /
"""
        },
    )
    flags = ["--allow", origin.name, "--secret", f"TOKEN@{origin.name}"]
    succeed(server, "template", "build", "-t", name, *flags, tmp_path, env={"TOKEN": value})
    assert (origin.requests[0]["key"], decoy.requests) == (value, [])
    box = api.create(template=name)
    assert (
        box.sh("cat /got /file.txt; echo $TOKEN; ls /run/secrets 2>/dev/null || :")
        == "payloadpayload"
    )
    assert box.sh("cat /placeholder") not in ("", value)
    stored = [server.state / "snapshots", *server.state.glob("airlock.db*")]
    assert subprocess.run(["grep", "-rq", value, *stored]).returncode == 1
    assert "TOKEN" not in [each["name"] for each in expect(api.get("/v1/secrets"), 200)["data"]]


def test_add_downloads_under_the_builds_policy(api, base, origin):
    text = f"ADD --checksum=sha256:{'0' * 64} https://{origin.name}/a /"
    assert "not allowed" in build(api, base, text)["error"]
    assert origin.requests == []
    assert (
        "checksum is sha256:" in build(api, base, text, network_policy=policy(origin.name))["error"]
    )


def test_a_recipe_goes_through_the_same_engine(api, base):
    name, blob = unique_name(), os.urandom(99)
    admin = "/admin/api/v1/templates"
    expect(api.post(admin, json={"name": name}), 201)
    expect(api.request("PUT", f"{admin}/{name}/tags/base", json={"source": base[0]}), 200)
    recipe = {
        "metadata": {"description": "by recipe"},
        "build_config": {"vcpu": 1, "memory_bytes": 512 << 20},
        "origin": {"from_template": {"base": f"{name}:base"}},
        "steps": [
            {"env": {"vars": {"A": "it's $HOME \\"}}},
            {
                "copy": {
                    "dest": "/new/a b",
                    "inline_bytes_base64": base64.b64encode(b"\0\xff").decode(),
                }
            },
            {"copy": {"dest": "/blob", "blob_sha256": hashlib.sha256(blob).hexdigest()}},
            {"run": {"command": "echo 'echo \"$@\" >>/asked' >/bin/npm; chmod +x /bin/npm"}},
            {
                "package_install": {
                    "manager": "npm_global",
                    "packages": ["a;b"],
                    "extra_args": ["-q"],
                }
            },
            {"run": {"command": "id -u >/tmp/who", "user": "ann"}},
            {"set_runtime": {"apps": [{"name": "idle", "command": ["sleep", "9999"]}]}},
        ],
    }
    job = expect(
        api.post(
            f"{admin}/{name}/builds",
            json={"recipe": recipe, "publish_tags": ["v1"], "context": True},
        ),
        202,
    )["job_id"]
    expect(api.request("PUT", f"/v1/builds/{job}/context", content=layer_of(("any", blob))), 200)
    built = expect(api.get(f"{admin}/{name}/builds/{job}", headers=WAIT), 200)
    assert built["state"] == "succeeded", built["error"]
    box = api.create(template=f"{name}:v1")
    assert box.run("cat '/new/a b' /blob").stdout == b"\0\xff" + blob
    assert box.sh(
        'printf "%s\\n" "$A"; cat /asked /tmp/who; ps | grep -c "[s]leep 9999"'
    ).splitlines() == ["it's $HOME \\", "install --global -q a;b", "1234", "1"]
    assert expect(api.get(f"/v1/templates/{name}"), 200)["description"] == "by recipe"
    expect(api.request("DELETE", f"{admin}/{name}"), 202)
    recipe["steps"].append({"dance": {}})
    assert (
        "step 8: the step dance is not"
        in expect(api.post(f"{admin}/{name}/builds", json={"recipe": recipe}), 400)["message"]
    )


@pytest.mark.main_path
def test_a_sandbox_begins_with_its_services_up(api, base):
    start = f"mkdir /www; sleep 2; cat {RANDOM} >/www/id; httpd -f -h /www"
    ask = "wget -qO- http://localhost/id"
    built = build(api, base, f"CMD {start}", ready_command=ask)
    first, second = sandbox_of(api, built), sandbox_of(api, built)
    assert first.sh(ask) == second.sh(ask)
    assert first.sh("hostname") != second.sh("hostname")
    other_size = {"template": built["template_name"], "resources": {"vcpu": 2}}
    assert "build it again" in expect(api.post("/v1/sandboxes", json=other_size), 400)["message"]


def test_services_that_do_not_come_up_fail_the_build(api, base):
    crashed = build(api, base, "", start_command="echo oh no; exit 3", ready_command="exit 1")
    assert (crashed["error"], "\noh no\n" in crashed["log"]) == (
        "the start command ended with status 3",
        True,
    )
    late = build(
        api,
        base,
        "",
        start_command="sleep 99",
        ready_command="echo not yet; exit 1",
        ready_timeout="2s",
    )
    assert (late["error"], "\nnot yet\n" in late["log"]) == (
        "the ready check did not pass in time",
        True,
    )


def test_the_log_streams_and_ctrl_c_cancels(server, api, base, tmp_path):
    before = api.sandbox_ids()
    write_context(
        tmp_path, {"Dockerfile": f"FROM {base[0]}\nRUN printf '\\033[31mbeg\\007un\\n'; sleep 999"}
    )
    with server.spawn_cli(
        "template", "build", "-t", "never", tmp_path, stderr=subprocess.PIPE
    ) as cli:
        assert b"beg?un\n" in cli.stderr
        cli.send_signal(signal.SIGINT)
        assert cli.wait() == 130
    eventually(lambda: api.sandbox_ids() == before)
    eventually(
        lambda: (
            server.sql("SELECT error FROM builds WHERE template = 'never'")
            == [("the build was cancelled",)]
        )
    )


def test_files_that_are_not_text_are_refused(server, tmp_path):
    write_context(tmp_path, {"Dockerfile": "FROM seed".encode("utf-16")})
    assert "not UTF-8" in refusal(server, "template", "build", "-t", "a", tmp_path)
    write_context(tmp_path, {"Dockerfile": "FROM seed", ".dockerignore": "key".encode("utf-16")})
    assert "not UTF-8" in refusal(server, "template", "build", "-t", "a", tmp_path)
