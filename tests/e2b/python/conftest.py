"""Tests that use only E2B's Python SDK, whichever release is installed, and the variables that
`airlock e2b-env` prints. tests/e2e/e2b/test_e2b_sdks.py runs them, in a namespace with no way
out."""

import os

import pytest
from e2b import Sandbox


def pytest_sessionstart():
    if os.readlink("/proc/self/ns/net") != os.environ.get("AIRLOCK_TEST_NAMESPACE"):
        pytest.exit("by default the SDK calls E2B's hosts: run these with `make e2e`", 2)


@pytest.fixture
def create():
    made = []

    def make(*arguments, **options):
        made.append(Sandbox.create(*arguments, **options))
        return made[-1]

    yield make
    for sandbox in made:
        sandbox.kill()


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox.create(timeout=3600, envs={"GIVEN": "at create"}) as shared:
        yield shared
