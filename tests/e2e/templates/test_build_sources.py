"""What a Dockerfile takes from elsewhere: a base's ONBUILD instructions, Git repositories, and
files with their parent folders."""

import pytest
from egress import policy
from harness import succeed, unique_name
from images import Layout, base_layer, finish_build, imported, layer_of, start_build
from registries import Origin, basic, git, git_backend, private

from client import expect


@pytest.fixture(scope="module")
def base(server, tmp_path_factory):
    return imported(server, Layout(tmp_path_factory.mktemp("base")).image(base_layer()))


def build(api, text, context=None, **body):
    return finish_build(api, start_build(api, unique_name(), context, dockerfile=text, **body))


def template_of(built):
    assert built["state"] == "succeeded", (built["error"], built["log"])
    return built["template_name"]


def triggers_of(api, name):
    return expect(api.get(f"/v1/templates/{name}"), 200)["variants"][0]["config"].get("onbuild")


def test_triggers_run_once_in_the_next_build(server, api, tmp_path):
    triggers = ["ARG WHO=nobody", "COPY --from=tools /tool /", "RUN echo $WHO >>/log"]
    image = imported(server, Layout(tmp_path).image(base_layer(), OnBuild=triggers))
    assert triggers_of(api, image) == triggers
    text = f"""FROM scratch AS tools
COPY a /tool
FROM {image} AS middle
ONBUILD RUN <<END
echo stage >>/log
END
FROM middle
onbuild COPY a /late"""
    parent = template_of(build(api, text, [("a", b"tool\n")], build_args={"WHO": "image"}))
    assert triggers_of(api, parent) == ["COPY a /late"]
    assert "ONBUILD 1: a is not in the context" in build(api, f"FROM {parent}", [])["error"]
    child = template_of(build(api, f"FROM {parent}", [("a", b"late\n")]))
    assert triggers_of(api, child) is None
    said = api.create(template=child).sh("cat /log /tool /late")
    assert said.split() == ["image", "stage", "tool", "late"]


def commit(folder, files):
    git(folder.parent, "init", "-q", "-b", "main", folder)
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    git(folder, "add", "--no-warn-embedded-repo", ".")
    git(folder, "commit", "-qm", "Change")
    return git(folder, "rev-parse", "HEAD", text=True).strip()


@pytest.mark.slow
def test_add_clones_a_private_repository(server, api, base, outside, tmp_path):
    token, repository = unique_name(), tmp_path / "app.git"
    commit(tmp_path / "lib.git", {"code": "lib "})
    git(tmp_path, "clone", "-q", "lib.git", "app.git/lib")
    modules = '[submodule "lib"]\npath = lib\nurl = ../lib.git\n'
    first = commit(repository, {"docs/page": "old ", ".gitmodules": modules})
    git(repository, "tag", "-am", "One", "v1")
    commit(repository, {"docs/page": "new "})
    host = Origin(
        outside, "git.builds.test", private(basic("x-access-token", token), git_backend(tmp_path))
    )
    (tmp_path / "context").mkdir()
    (tmp_path / "context/Dockerfile").write_text(f"""FROM {base}
ADD https://{host.name}/app.git#{first}:docs /pinned
ADD --keep-git-dir --checksum={first[:8]} https://{host.name}/app.git#v1 /tagged
ADD --chown=ann https://{host.name}/app.git /head
""")
    name, flags = unique_name(), ["--allow", host.name, "--secret", f"GIT_AUTH_TOKEN@{host.name}"]
    arguments = ["template", "build", "-t", name, *flags, tmp_path / "context"]
    succeed(server, *arguments, env={"GIT_AUTH_TOKEN": token})
    box = api.create(template=name)
    assert box.sh("cat /pinned/page /*/docs/page /head/lib/code") == "old new old lib"
    assert box.sh("cat /tagged/.git/HEAD; ls /tagged/.git/refs/tags").split() == [first, "v1"]
    assert box.sh("busybox find /head -name .git -o ! -user ann") == ""

    commit(repository, {"docs/page": "newer"})
    log = succeed(server, *arguments, env={"GIT_AUTH_TOKEN": token}).stderr
    assert log.count(b"==> cached") == 2
    assert api.create(template=name).sh("cat /head/docs/page") == "newer"


def test_add_clones_only_what_the_policy_allows(api, base, outside, tmp_path):
    head = commit(tmp_path / "a.git", {"docs/page": "text"})
    host = Origin(outside, "public.builds.test", git_backend(tmp_path))
    text = f"FROM {base}\nADD https://{host.name}/a.git?subdir=docs&branch=main /a"
    assert f"the network policy refused {host.name}" in build(api, text)["error"]
    assert host.received == []
    allowed = build(api, f"{text}\nRUN grep text /a/page", network_policy=policy(host.name))
    assert f"==> commit {head}\n" in allowed["log"]
    assert allowed["state"] == "succeeded", allowed["error"]
    other = f"FROM {base}\nADD --checksum={'0' * 40} https://{host.name}/a.git#{head} /a"
    assert "the checksum is not that of the commit" in build(api, other)["error"]


def test_copy_keeps_parents_and_changes_modes(api, base, origin):
    archive = layer_of(("packed", b""))
    origin.answer(archive)
    text = f"""FROM {base}
COPY --parents --chown=ann --chmod=go=u-w apps/*/list.json apps/one/src /t/all
COPY --parents apps/./two/list.json /t/pivot/
ADD --unpack=false a.tar /t/
ADD --unpack http://{origin.name}/a.tar /t/
RUN true
COPY --from={base} --parents /etc/gr* /t/"""
    names = ["apps/one/list.json", "apps/one/src/code", "apps/two/list.json", "apps/two/other"]
    context = [*((name, b"") for name in names), ("a.tar", archive)]
    built = build(api, text, context, network_policy=policy(origin.name))
    box = api.create(template=template_of(built))
    assert box.sh("cd /t; busybox find * -type f | busybox sort").split() == [
        "a.tar",
        *(f"all/{name}" for name in names[:3]),
        "etc/group",
        "packed",
        "pivot/two/list.json",
    ]
    assert box.sh("busybox find /t/all ! -user ann -o -type f ! -perm 644") == ""


def test_add_obeys_the_paths_of_the_policy(api, base, origin):
    network = policy({"domain": origin.name, "methods": ["GET"], "paths": ["/open"]})
    text = (
        f"FROM {base}\nADD https://{origin.name}/open/a /a\nADD https://{origin.name}/closed /b\n"
    )
    assert "and not for GET /closed" in build(api, text, network_policy=network)["error"]
    assert origin.targets == ["/open/a"]
