"""What a build tells those who follow it."""

from harness import eventually, unique_name
from images import finish_build, start_build

from client import expect

# The step stands still in the middle of the euro sign, until /go is made.
HALTING = r"""FROM seed
RUN printf '%s\342\202' $((6*7)); until [ -e /go ]; do sleep 0.1; done; printf '\254\n'; \
    getent hosts "$(echo closed).test" || exit 3
"""


def test_a_log_splits_between_characters_and_a_refused_host_is_named(server, api):
    before = set(api.sandbox_ids())
    path = start_build(api, unique_name(), dockerfile=HALTING)

    def log_from(offset):
        return expect(api.get(path, params={"log_offset": offset}), 200)

    eventually(lambda: "\n42" in log_from(0)["log"])
    first = log_from(0)
    assert first["log"].endswith("\n42")
    [bench] = set(api.sandbox_ids()) - before
    go = api.request("PUT", f"/v1/sandboxes/{bench}/files/content?path=/go", content=b"")
    assert go.is_success

    built = finish_build(api, path)
    assert log_from(first["log_offset"])["log"].startswith("\u20ac\n==> refused: closed.test ")
    assert (built["state"], built["refused_hosts"]) == ("failed", ["closed.test"])
    assert built["error"].endswith("status 3; the network policy refused closed.test")


def test_the_cli_joins_a_split_colour_and_gives_the_flag_for_a_refused_host(server):
    steps = r"""FROM seed
RUN printf 'a\033[3'; sleep 0.5; printf '1mb\r'; sleep 0.5; echo; getent hosts closed.test"""
    result = server.cli("template", "build", "-t", unique_name(), "-f", "-", input=steps.encode())
    shown, refused, failure = result.stderr.decode().splitlines()[-3:]
    assert (result.returncode, shown) == (1, "ab")
    assert refused.endswith("; add --allow closed.test")
    assert failure.endswith("the network policy refused closed.test")
