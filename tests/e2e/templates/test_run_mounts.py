"""The mounts of RUN, and its network, behave as BuildKit's."""

import pytest
from accounts import new_client, new_org
from egress import policy
from harness import eventually, succeed, unique_name
from images import Layout, base_layer, finish_build, imported, start_build

from client import expect

STAT = "busybox stat -c %a:%u:%g"


@pytest.fixture(scope="module")
def base(server, tmp_path_factory):
    return imported(server, Layout(tmp_path_factory.mktemp("base")).image(base_layer()))


def start(api, base, text, context=None, **body):
    return start_build(api, unique_name(), context, dockerfile=f"FROM {base}\n{text}", **body)


def build(api, base, text, context=None, **body):
    return finish_build(api, start(api, base, text, context, **body))


def output(built):
    """The lines that the commands of a build have printed."""
    assert built["state"] == "succeeded", (built["error"], built["log"])
    return [line for line in built["log"].splitlines() if not line.startswith("==> ")]


@pytest.mark.main_path
def test_mounts_are_there_for_their_step_alone(api, base):
    text = f"""RUN mkdir -p /out/deep && echo made >/out/deep/file && chmod 750 /out \\
    && busybox chown 7:8 /out
FROM {base}
ARG WHERE=/new/deep
WORKDIR /app
RUN echo below >hidden
RUN --mount=type=tmpfs,target=/app/inner,size=1m --mount=target=.,rw \\
    --mount=type=bind,source=sub/b,target=$WHERE/b \\
    --mount="from=0,src=out,dst=/a stage" \\
    --mount=from={base},source=/etc/group,target=/etc/passwd \\
    --mount=type=cache,target=/var/cache/tool,uid=5,gid=6,mode=0770 --mount=type=ssh \\
    ls && cat a $WHERE/b "/a stage/deep/file" && grep staff /etc/passwd \\
    && {STAT} "/a stage" /var/cache/tool && touch written /var/cache/tool/a /new/kept \\
    && (! touch $WHERE/b && ! touch "/a stage/x" && ! dd if=/dev/zero of=inner/a bs=1M count=2) \\
    2>/dev/null
RUN --mount=type=tmpfs,target=/old/m mv /old /moved
RUN ! grep -E ' /(app|moved|var/cache)' /proc/mounts"""
    built = build(api, base, text, [("a", b"one\n"), ("sub/b", b"two\n")])
    wanted = ["a", "inner", "sub", "one", "two", "made", "staff:x:50:", "750:7:8", "770:5:6"]
    assert output(built) == wanted
    box = api.create(template=built["template_name"])
    left = box.sh("busybox find /app /new /a* /var/cache 2>/dev/null; grep -c ann /etc/passwd")
    assert set(left.splitlines()) == {"/app", "/app/hidden", "/new", "/new/kept", "1"}


def test_a_step_is_cached_until_what_it_binds_changes(api, base):
    text = "RUN --mount=source=src,target=/src cat /src/a"

    def again(bound, other):
        return output(build(api, base, text, [("src/a", bound), ("other", other)]))

    assert [again(b"1", b"1"), again(b"1", b"2"), again(b"2", b"2")] == [["1"], [], ["2"]]


def counting(options="target=/c", then="true"):
    """A step that adds a mark to its cache and prints them all."""
    return f"ARG N\nRUN --mount=type=cache,{options} printf x >>/c/n; cat /c/n; echo; {then}\n"


def test_a_cache_lasts_between_builds_of_one_scope(server, api):
    ours, theirs = (new_client(api, new_org(api)) for _ in range(2))

    def marks(client, text, number, **body):
        return output(build(client, "seed", text, build_args={"N": str(number)}, **body))

    failed = build(ours, "seed", counting(then="exit 3"))
    assert "status 3" in failed["error"]
    assert marks(ours, counting("target=/c/") + counting("id=other,target=/c"), 1) == ["xx", "x"]
    assert marks(ours, counting("target=/c/"), 1) == []
    assert marks(theirs, counting(), 1) == ["x"]
    assert marks(ours, counting() + counting(), 2, force=True) == ["x", "xx"]
    expect(ours.post("/v1/templates:prune"), 200)
    assert marks(ours, counting(), 3) == ["x"]


def test_a_cache_begins_with_a_stages_files_and_is_bounded(api, base):
    mount = "--mount=type=cache,target=/c,from=0,source=/first"
    text = f"""RUN mkdir /first && touch /first/given
FROM {base}
RUN {mount} dd if=/dev/zero of=/c/big bs=1M seek=33 count=0 2>/dev/null && ls /c
RUN {mount},ro ls /c && ! touch /c/a 2>/dev/null"""
    built = build(api, base, text, resources={"disk_mib": 64})
    assert output(built) == ["big", "given", "given"]
    assert "the cache at /c begins again: it is too large" in built["log"]


def test_a_locked_cache_has_one_user_at_a_time(api, base, origin):
    origin.hold()
    options = f"id={unique_name()},target=/c,sharing=locked"
    held = counting(options, f"wget -qO- http://{origin.name}/")
    first = start(api, base, held, network_policy=policy(origin.name))
    stream = origin.next_stream()
    second = start(api, base, counting(options))
    eventually(lambda: "has locked" in api.get(second, params={"log_offset": 0}).json()["log"])
    stream.finish()
    stream.respond(b"")
    assert [output(finish_build(api, each)) for each in (first, second)] == [["x"], ["xx"]]


def test_secrets_go_where_they_are_asked_for(server, base, origin, tmp_path):
    origin.answer(b"online\n")
    (tmp_path / "Dockerfile").write_text(f"""FROM {base}
RUN --mount=type=secret,id=token --mount=type=secret,target=/root/.tool/token,uid=5,mode=440 \\
    --mount=type=secret,id=absent,env=ABSENT \\
    {STAT} /run/secrets/* /root/.tool/token && [ "$(cat /root/.tool/token)$ABSENT" = $TOKEN ]
RUN --network=none --mount=type=secret,id=token,env=KEY \\
    [ -n "$KEY" ] && ! ls /run/secrets /root/.tool 2>/dev/null && ! wget -qO- {origin.name} 2>&-
RUN wget -qO- {origin.name}
""")
    flags = ["-t", unique_name(), "--allow", origin.name, "--secret", f"TOKEN@{origin.name}"]
    log = succeed(server, "template", "build", *flags, tmp_path, env={"TOKEN": "a-value"}).stderr
    assert b"\n400:0:0\n440:5:0\n" in log
    assert b"\nonline\n" in log
    assert len(origin.requests) == 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("type=ssh,required", "no SSH agent"),
        ("type=secret,id=key,required=true", "the build has no secret key"),
        ("source=missing,target=/a", "missing is not in the context"),
        ("target=.", "a mount's target cannot be /"),
        ("from=3,target=/a", "3 is not an earlier stage"),
    ],
)
def test_a_mount_that_cannot_be_had_fails_its_step(api, base, options, words):
    assert words in build(api, base, f"RUN --mount={options} id", [("a", b"")])["error"]


def test_a_stage_on_scratch_holds_only_what_was_put_there(api, base):
    text = f"""FROM scratch AS tools
COPY a /usr/bin/tool
FROM {base}
COPY --from=tools / /copied
RUN --mount=from=tools,target=/mounted busybox find /copied /mounted -mindepth 1"""
    names = ["usr", "usr/bin", "usr/bin/tool"]
    wanted = [f"/{top}/{name}" for top in ("copied", "mounted") for name in names]
    assert output(build(api, base, text, [("a", b"")])) == wanted
