"""The man page and the shells' completions have whatever the help has."""

import re
import subprocess
from functools import cache

import pytest
from harness import BUILD, ENVIRONMENT, airlock

# Each is given the script's file and a line, and prints what it would offer.
SHELLS = {
    "bash": 'source "$0"; COMP_LINE=$1 COMP_POINT=${#1}; _airlock airlock; '
    'printf "%s\\n" "${COMPREPLY[@]}"',
    "zsh": "compdef() :; _files() :; _describe() print -l -- ${${(P)2}%%:*}; source $0; "
    'words=("${(@s: :)1}") CURRENT=$#words; _airlock',
    "fish": "source $argv[1]; complete -C $argv[2] | cut -f1",
}


def printed(*words):
    return airlock(*words, check=True).stdout.decode()


@cache
def flags_by_command():
    commands = re.findall(r"^  (\S+(?: \S+)?) {2,}", printed("--help"), re.M)
    assert len(commands) > 60
    pattern = re.compile(r"^  (?:-\w,|   ) (--\S+)", re.M)
    return {name: set(pattern.findall(printed(*name.split(), "--help"))) for name in commands}


@pytest.mark.main_path
def test_the_man_page_has_every_command_and_flag():
    page = subprocess.run(
        ["man", "--warnings", "-l", "-"],
        input=printed("manual"),
        env={**ENVIRONMENT, "MANWIDTH": "200", "LC_ALL": "C.UTF-8"},
        capture_output=True,
        text=True,
    )
    assert (page.returncode, page.stderr) == (0, "")
    sections = re.split(r"^   airlock ", page.stdout, flags=re.M)[1:]
    for (name, flags), section in zip(flags_by_command().items(), sections, strict=True):
        assert section.startswith(name)
        assert flags <= set(re.findall(r"--[\w-]+", section))
    assert printed("--version").split()[1] in page.stdout


@pytest.mark.main_path
def test_every_flag_is_completed():
    for name, flags in flags_by_command().items():
        lines = printed("__complete", *name.split(), "--").splitlines()
        assert {line.partition("\t")[0] for line in lines} == {*flags, "--help"}, name


@pytest.mark.parametrize("shell", SHELLS)
def test_a_shell_completes(shell, tmp_path):
    (tmp_path / "script").write_text(printed("completion", shell))
    cases = {
        "airlock sna": {"snapshot"},
        "airlock sessions ": {"ls", "rm"},
        "airlock serve --tls": {"--tls-cert", "--tls-key"},
        "airlock run --allow a.test:22 --inter": {"--interactive", "--internet"},
        "airlock run -- ls --inter": set(),
    }
    for line, expected in cases.items():
        result = subprocess.run(
            [shell, "-c", SHELLS[shell], tmp_path / "script", line],
            env={"PATH": f"{BUILD}:{ENVIRONMENT['PATH']}", "HOME": tmp_path},
            capture_output=True,
            text=True,
        )
        assert (set(result.stdout.split()), result.stderr) == (expected, ""), line
