"""Policies, secrets and plugged-in sandboxes, for the tests of egress."""

import ssl
import uuid

import dns.message
import dns.query
from harness import PATIENCE, gateway_pid
from outside import ROUTER, Link

from client import expect

ROOT_IN_GUEST = "/usr/local/share/ca-certificates/airlock.crt"


def selector(text):
    if isinstance(text, dict):
        return text
    if text[-1].isdigit():
        return {"cidr" if "/" in text else "ip": text}
    return {"wildcard_domain" if text.startswith("*") else "domain": text}


def policy(*allow, deny=(), default="deny", exempt=(), rules=(), **more):
    return {
        "egress": {
            "default_action": default,
            "allow": [selector(each) for each in allow],
            "deny": [selector(each) for each in deny],
        },
        "tls_interception_exemptions": [selector(each) for each in exempt],
        "network_credential_rules": list(rules),
        **more,
    }


def store_secret(api, value, *hosts, **more):
    body = {"name": f"S_{uuid.uuid4().hex}", "value": value, "hosts": hosts, **more}
    return expect(api.post("/v1/secrets", json=body), 201)


def bearer_rule(host, secret, **destination):
    binding = {
        "header_name": "authorization",
        "credential_reference_id": secret["id"],
        "value_template": "Bearer ${secret}",
    }
    return {
        "rule_id": "bearer",
        "destination": {"exact_host": host, **destination},
        "credential_header_bindings": [binding],
    }


def placeholder_rule(host, secret, env="TOKEN"):
    return {
        "rule_id": "placeholder",
        "destination": {"exact_host": host},
        "credential_placeholders": [{"env": env, "secret": secret["name"]}],
    }


def signing_rule(host, secret, **destination):
    return {
        "rule_id": "aws",
        "destination": {"exact_host": host, **destination},
        "aws_signature": {"secret": secret["name"]},
    }


def gateway_memory(sandbox):
    """All that its gateway could give away. A sanitizer's shadow memory is left out."""
    pid, found = gateway_pid(sandbox.id), bytearray()
    with open(f"/proc/{pid}/maps") as maps, open(f"/proc/{pid}/mem", "rb", 0) as memory:
        for line in maps:
            span, access = line.split()[:2]
            start, end = (int(each, 16) for each in span.split("-"))
            if access.startswith("rw") and end - start <= 64 << 20:
                memory.seek(start)
                found += memory.read(end - start)
    return found


def set_policy(sandbox, wanted):
    body = {"network_policy": {"mode": "set", "policy": wanted}}
    operation = sandbox.api.operate("PATCH", sandbox.path, json=body)
    assert operation["state"] == "succeeded", operation


def audit(api, **filters):
    return expect(api.get("/v1/audit", params={"limit": 1000, **filters}), 200)["data"]


class Plugged(Link):
    """A new sandbox whose guest the test stands in for."""

    def __init__(self, api, **body):
        self.api, self.sandbox = api, api.create(**body)
        self.root = self.sandbox.sh(f"cat {ROOT_IN_GUEST}")
        self.sandbox.do("pause")
        super().__init__(self.sandbox.id)

    def allow(self, *selectors, **more):
        """Replaces its policy."""
        set_policy(self.sandbox, policy(*selectors, **more))

    def tls_context(self, alpn=("http/1.1",)):
        context = ssl.create_default_context(cadata=self.root)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        context.set_alpn_protocols(alpn)
        return context

    def lookup(self, name, kind="A", server=ROUTER, tcp=False):
        ask = dns.query.tcp if tcp else dns.query.udp
        with self.entered():
            return ask(dns.message.make_query(name, kind, use_edns=0), server, 10 * PATIENCE)

    def resolve(self, name):
        return [record.address for rrset in self.lookup(name).answer for record in rrset]

    def audit(self, **filters):
        return audit(self.api, sandbox_id=self.sandbox.id, **filters)

    def close(self):
        self.sandbox.delete()
        super().close()
