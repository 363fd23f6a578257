"""What `seed` has, and what can be installed in it."""

from pathlib import Path

import pytest
from apt_mirror import install_command, mirror
from egress import policy
from harness import PATIENCE


def package_groups():
    text = Path(__file__).with_name("packages.txt").read_text()
    for group in text.split("\n\n"):
        rows = [line for line in group.splitlines() if not line.startswith("#")]
        checks = dict(row.split(" | ", 1) for row in rows)
        yield pytest.param(checks, id=next(iter(checks)))


@pytest.mark.main_path
def test_it_has_the_tools_that_agents_reach_for_first(shared_sandbox):
    script = r"""set -e
        cd $(mktemp -d)
        echo '{"a": "old"}' >data
        sed s/old/new/ data | diff -u data - | patch -s data
        printf 'all:\n\t@zip -q a.zip data\n' | make -sf -
        unzip -p a.zip | xz | xz -d >unpacked
        rsync unpacked copy
        rg -N new copy | jq -r .a
        for tool in nano vi editor wget ssh; do command -v $tool >/dev/null; done"""
    assert shared_sandbox.sh(script, user="user") == "new"


def test_git_commits_with_a_default_identity_that_a_user_can_replace(shared_sandbox):
    script = """set -e
        export HOME=$(mktemp -d) && cd && git init -q
        git commit -q --allow-empty -m first
        git config --global user.email own@git.test
        git commit -q --allow-empty -m second
        git log --reverse --format=%ae"""
    assert shared_sandbox.sh(script).split() == ["sandbox@airlock.invalid", "own@git.test"]


@pytest.mark.slow
@pytest.mark.timeout(1800 * PATIENCE)
@pytest.mark.parametrize("checks", list(package_groups()))
def test_common_packages_install_and_work(api, outside, checks):
    box = api.create(network_policy=policy(mirror(outside)))
    box.sh(install_command(*checks))
    assert box.sh("dpkg --audit") == ""
    for check in checks.values():
        box.sh(check)
