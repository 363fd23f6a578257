"""The programs in examples/ and the quick start, run as they say, against mocks."""

import os
import re
import subprocess
import sys
import uuid

import pytest
import registries
from harness import BUILD, PATIENCE, ROOT
from peers import BUILT
from registries import Origin, basic, files, git, private

NODE = BUILT / "e2b-javascript/bin/node"

# It looks for the token, and tries to call the git host, as a hostile repository might.
PROJECT_TEST = """
import os, socket, unittest
import answer

class Test(unittest.TestCase):
    def test_answer(self):
        print(os.environ, open(".git/config").read())
        self.assertEqual(answer.VALUE, 42)
        for host in ("git.examples.test", "index.examples.test"):
            self.assertRaises(OSError, socket.gethostbyname, host)
"""


@pytest.fixture
def example(server, api):
    def run(name, *arguments, **variables):
        interpreter = {"py": [sys.executable, "-B"], "ts": [NODE], "sh": []}[name[-2:]]
        if name.endswith("ts") and not NODE.exists():
            pytest.skip("it needs a newer Node, or micromamba to fetch one")
        before = api.sandbox_ids()
        env = {"AIRLOCK_URL": server.url, "AIRLOCK_TOKEN": server.token, **variables}
        result = subprocess.run(
            [*interpreter, ROOT / "examples" / name, *arguments],
            env={"PATH": f"{BUILD}:{os.environ['PATH']}", **env},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=200 * PATIENCE,
        )
        assert api.sandbox_ids() == before, result.stdout
        return result.returncode, result.stdout

    return run


@pytest.mark.main_path
@pytest.mark.parametrize("name", ["quickstart.sh", "quickstart.py", "quickstart.ts"])
def test_quickstart(example, origin, name):
    origin.answer(b"x" * 1234)
    status, output = example(name, origin.name)
    assert status == 0, output
    assert output.startswith("Linux "), output
    assert output.endswith(f"{origin.name} sent 1234 bytes\n")

    status, output = example(name, "nowhere.examples.test")
    assert (status, "Could not resolve" in output) == (6, True), output
    status, output = example(name, origin.name, AIRLOCK_TOKEN="e2b_00")
    assert (status, "unauthorized" in output) == (1, True), output


def test_clone_install_test(example, outside, tmp_path):
    token, project = uuid.uuid4().hex, tmp_path / "app"
    git(tmp_path, "init", "-q", project)
    (project / "requirements.txt").write_text("-i https://index.examples.test/simple\nanswer\n")
    (project / "test_app.py").write_text(PROJECT_TEST)
    git(project, "add", ".")
    git(project, "commit", "-qm", "First")
    page, wheel = registries.python_index("answer", "VALUE = 42", "https://wheels.examples.test")
    backend = private(basic("git", token), registries.git_backend(tmp_path))
    forge = Origin(outside, "git.examples.test", backend)
    hosts = [
        Origin(outside, "index.examples.test", page).name,
        Origin(outside, "wheels.examples.test", wheel).name,
    ]

    repository = f"https://{forge.name}/app"
    status, output = example("clone_install_test.sh", repository, *hosts, GIT_TOKEN=token)
    assert (status, "Ran 1 test" in output) == (0, True), output
    assert "airlock-GIT_TOKEN-placeholder" in output
    assert token not in output


def test_fork_search(example, outside):
    source = Origin(outside, "source.examples.test", files({"/number": b"1\n"}))
    tries = ["echo 2 >>number", "echo 3 >>number", "echo broken; false"]
    status, output = example(
        *("fork_search.py", "--allow", source.name),
        *("--setup", f"curl -fsSO https://{source.name}/number"),
        *("--check", 'test "$(cat number | xargs)" = "1 3"', *tries),
    )
    verdicts = [f"FAIL {tries[0]}", f"PASS {tries[1]}", f"FAIL {tries[2]}", "     broken"]
    assert (status, output.splitlines()) == (0, verdicts)
    assert source.paths() == ["/number"]


def test_the_quick_start_page(server, api, origin, tmp_path):
    page = (ROOT / "docs/quick-start.md").read_text().replace("api.example.com", origin.name)
    _starting_a_server, *blocks = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    before = api.sandbox_ids()
    env = {"AIRLOCK_URL": server.url, "AIRLOCK_TOKEN": server.token}
    result = subprocess.run(
        ["sh", "-ec", "".join(blocks)],
        cwd=tmp_path,
        env={"PATH": f"{BUILD}:{os.environ['PATH']}", **env},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    printed = re.findall(r"^(?:42|first|second)$", result.stdout, re.MULTILINE)
    assert printed == ["42", "first", "first", "second", "first"]
    assert result.stdout.count("airlock-TOKEN-placeholder") == 1
    assert len(origin.requests) == 1
    assert b"Bearer the-real-token" in origin.raw
    assert api.sandbox_ids() == before
