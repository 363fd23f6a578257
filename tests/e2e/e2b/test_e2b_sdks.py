"""E2B's own SDKs, unmodified, with nothing but what `airlock e2b-env` prints. Each has its own
environment, and its tests are in tests/e2b."""

import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler

import pytest
from e2b_sdks import SUITES, client_runner
from harness import PATIENCE, succeed
from peers import BUILT

RELEASES = ["baseline", "newest"]


@pytest.fixture
def run(server, api, tmp_path):
    return client_runner(server, tmp_path)


def run_python(run, release, topic, **variables):
    python = BUILT / f"e2b-{release}/bin/python"
    run(python, "-B", "-m", "pytest", SUITES / f"python/test_{topic}.py", **variables)


def run_javascript(run, topic, folder):
    node = BUILT / "e2b-javascript/bin/node"
    if not node.exists():
        pytest.skip("E2B's JavaScript SDK needs a newer Node, or micromamba to fetch one")
    (folder / "node_modules").symlink_to(BUILT / "e2b-javascript/node_modules")
    run(node, "--test", shutil.copy(SUITES / f"javascript/{topic}.test.mjs", folder))


@pytest.mark.parametrize(
    "release", ["baseline", pytest.param("newest", marks=pytest.mark.main_path)]
)
@pytest.mark.parametrize(
    "topic", ["sandboxes", "commands", "files", "async", "templates", "volumes"]
)
def test_python(run, release, topic):
    run_python(run, release, topic)


def test_what_only_the_newest_python_has(run, origin):
    run_python(run, "newest", "newest", AIRLOCK_TEST_ORIGIN=origin.name)
    assert [(request.target, request["x-key"]) for request in origin.requests] == [
        ("/first", "key first-value"),
        ("/second", "key second-value"),
    ]


def test_javascript(run, tmp_path):
    run_javascript(run, "sdk", tmp_path)


@pytest.fixture(scope="module")
def interpreter(server, outside, tmp_path_factory):
    """Built by the one command, from a package index that has only what it needs."""
    index = tmp_path_factory.mktemp("index")
    for wheel in (BUILT / "wheels").glob("*.whl"):
        project = index / wheel.name.partition("-")[0].lower().replace("_", "-").replace(".", "-")
        project.mkdir()
        (project / wheel.name).symlink_to(wheel)
    context = outside.authority.context("packages.test")
    handler = partial(SimpleHTTPRequestHandler, directory=index)
    outside.serve(
        outside.host("packages.test"),
        443,
        lambda plain: handler(context.wrap_socket(plain, server_side=True), ("", 0), None),
    )
    succeed(
        *(server, "e2b-template", "code-interpreter-v1", "--build-arg", "PACKAGES="),
        *("--build-arg", "PIP_INDEX_URL=https://packages.test/"),
        timeout=1800 * PATIENCE,
    )


@pytest.mark.slow
@pytest.mark.timeout(2400 * PATIENCE)
@pytest.mark.parametrize("release", [*RELEASES, "javascript"])
def test_the_code_interpreter(interpreter, run, release, tmp_path):
    if release == "javascript":
        run_javascript(run, "interpreter", tmp_path)
    else:
        run_python(run, release, "interpreter")
