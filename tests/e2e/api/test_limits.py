"""The limits on one request's fields (docs/limits.md): what just fits passes, and no more."""

import re

import pytest
from egress import policy
from guest_files import b64
from harness import unique_name

from client import WAIT


def with_policy(wanted):
    return "PATCH", "", {"network_policy": {"mode": "set", "policy": wanted}}


def with_rules(count, bindings):
    listed = [{"header_name": f"h{n}", "value": "v"} for n in range(bindings)]
    rule = {"destination": {"exact_host": "a.test"}, "credential_header_bindings": listed}
    return with_policy(policy(rules=[{**rule, "rule_id": f"r{n}"} for n in range(count)]))


def command(**body):
    return "POST", "/commands", {"command": ["true"], **body}


def secret(value="v", hosts=("a.test",)):
    return "POST", "/v1/secrets", {"name": unique_name(), "value": value, "hosts": hosts}


def batch(count, size):
    entries = [{"path": f"/tmp/{n}", "data_base64": b64(bytes(size))} for n in range(count)]
    return "POST", "/files:write_batch", {"entries": entries}


LIMITS = {
    "variables": (256, lambda n: command(env={f"V{i}": "" for i in range(n)})),
    "a variable": (8192, lambda n: command(env={"V": "v" * n})),
    "arguments": (4096, lambda n: command(command=["a"] * n)),
    "bytes of arguments": (256 << 10, lambda n: command(command=["a" * (n - 1)])),
    "metadata": (64, lambda n: ("PATCH", "", {"metadata": {f"k{i}": 1 for i in range(n)}})),
    "a value in metadata": (1024, lambda n: ("PATCH", "", {"metadata": {"k0": "v" * n}})),
    "selectors": (1024, lambda n: with_policy(policy(*(f"a{i}.test" for i in range(n))))),
    "ports": (64, lambda n: with_policy(policy({"domain": "a.test", "ports": [*range(1, n + 1)]}))),
    "credential rules": (256, lambda n: with_rules(n, 1)),
    "bindings": (16, lambda n: with_rules(1, n)),
    "a secret": (16 << 10, lambda n: secret("v" * n)),
    "a secret's hosts": (64, lambda n: secret(hosts=[f"a{i}.test" for i in range(n)])),
    "a write": (
        16 << 20,
        lambda n: ("POST", "/files:write", {"path": "/tmp/a", "data_base64": b64(bytes(n))}),
    ),
    "files in a batch": (256, lambda n: batch(n, 1)),
    "bytes in a batch": (3 << 20, lambda n: batch(1, n - len("/tmp/0"))),
}


@pytest.mark.main_path
@pytest.mark.parametrize(("limit", "make"), LIMITS.values(), ids=LIMITS)
def test_a_limit_is_exact_and_its_refusal_names_it(shared_sandbox, limit, make):
    def send(size):
        method, route, body = make(size)
        path = route if route.startswith("/v1/") else shared_sandbox.path + route
        return shared_sandbox.api.request(method, path, json=body, headers=WAIT)

    fits, past = send(limit), send(limit + 1)
    assert fits.is_success, fits.text
    assert fits.json().get("operation", {}).get("state", "succeeded") == "succeeded"
    assert past.status_code in (400, 413)
    spellings = (str(limit), f"{limit >> 10} KiB", f"{limit >> 20} MiB")
    named = "|".join(each for each in spellings if each[0] != "0")
    assert re.search(rf"(?<!\d)({named})(?!\d)", past.json()["message"]), past.text
