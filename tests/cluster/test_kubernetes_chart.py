"""The Helm chart, as Helm and a real kube-apiserver judge it. No pod runs."""

import json
import re

import pytest
from harness import ROOT
from kubernetes import CHART, Kubernetes, helm, output

LEAST = {"image": {"repository": "localhost/airlock"}, "blobs": "s3://bucket"}
PLACED = {
    "podAnnotations": {"note": "yes"},
    "priorityClassName": "high",
    "nodeSelector": {"pool": "sandboxes"},
    "affinity": {"podAntiAffinity": {}},
    "tolerations": [{"key": "dedicated", "operator": "Exists"}],
    "resources": {"limits": {"memory": "64Gi"}},
}
MOST = {
    "image": {"repository": "localhost/airlock", "tag": "1", "pullSecrets": ["pull"]},
    "blobs": "s3://bucket/under?region=r&endpoint=http://s3.test:9000",
    "secrets": {"masterKey": {"name": "vault", "key": "master.key"}},
    "domain": "boxes.test",
    "allowPrivate": ["10.1.0.0/16", "fd00::/8"],
    "listenAddress": "::",
    "extraArgs": ["--egress-profiles=/profiles/all.json"],
    "extraEnv": [{"name": "PGSSLMODE", "value": "require"}],
    "extraVolumes": [{"name": "profiles", "configMap": {"name": "profiles"}}],
    "extraVolumeMounts": [{"name": "profiles", "mountPath": "/profiles"}],
    "api": {**PLACED, "replicas": 3, "tlsSecret": "tls", "extraArgs": ["--sweep-after=60"]},
    "service": {"type": "LoadBalancer", "port": 443, "annotations": {"note": "yes"}},
    "node": {**PLACED, "allowEmulation": True, "maxMemory": "48G", "dataDir": "/srv/airlock"},
    "networkPolicy": {"enabled": True, "clients": [{"namespaceSelector": {}}]},
}
EITHER = pytest.mark.parametrize("values", [LEAST, MOST], ids=["least", "most"])


@pytest.fixture(scope="module")
def kubernetes(site):
    with Kubernetes(site) as made:
        made.start().namespace("strict", "restricted")
        made.kubectl("create", "priorityclass", "high", "--value=1000")
        yield made


def accepted(kubernetes, values, release="airlock"):
    """The chart's objects as the server would store them, by kind and role."""
    text = output(helm("template", release, CHART, values=values))
    flags = ["--dry-run=server", "--validate=strict", "--warnings-as-errors", "--output=json"]
    items = json.loads(kubernetes.kubectl("apply", *flags, "--filename=-", input=text))["items"]
    return {(item["kind"], item["metadata"]["name"].rpartition("-")[2]): item for item in items}


def pods_of(objects):
    return [
        objects[key]["spec"]["template"] for key in [("Deployment", "api"), ("DaemonSet", "node")]
    ]


def secrets_in(pod):
    """The keys that it gets as variables, and as files."""
    sources = [each["valueFrom"] for each in pod["spec"]["containers"][0]["env"]]
    [keys] = pod["spec"]["volumes"][:1]
    return (
        {each["secretKeyRef"]["key"] for each in sources if "secretKeyRef" in each},
        {item["key"] for each in keys["projected"]["sources"] for item in each["secret"]["items"]},
    )


@EITHER
def test_helm_finds_no_fault(values):
    output(helm("lint", "--strict", CHART, values=values))


def test_the_chart_is_of_this_version():
    [version] = re.findall(r"^  version: '(.*)'", (ROOT / "meson.build").read_text(), re.M)
    assert f"appVersion: {version}\n" in output(helm("show", "chart", CHART))


@pytest.mark.parametrize(
    ("change", "blamed"),
    [
        ({"image": {"repository": ""}}, "/image/repository"),
        ({"blobs": ""}, "/blobs"),
        ({"blobs": "s3://key:secret@bucket"}, "/blobs"),
        ({"secrets": {"database": "postgres://ann:password@db/airlock"}}, "/secrets/database"),
        ({"domain": "Boxes.Test"}, "/domain"),
        ({"leaseSeconds": 1}, "/leaseSeconds"),
        ({"node": {"allowEmulation": "false"}}, "/node/allowEmulation"),
        ({"node": {"dataDir": "/"}}, "/node/dataDir"),
        ({"node": {"maxMemory": "48Gi"}}, "/node/maxMemory"),
        ({"api": {"replica": 3}}, "replica"),
    ],
)
def test_a_bad_value_is_named(change, blamed):
    result = helm("template", CHART, values={**LEAST, **change})
    assert result.returncode == 1
    assert blamed in result.stderr


@EITHER
def test_the_server_accepts_every_object(kubernetes, values):
    always = {(kind, "api") for kind in ("Deployment", "Service", "PodDisruptionBudget")}
    policies = {("NetworkPolicy", role) for role in ("api", "node") if values is MOST}
    assert set(accepted(kubernetes, values, "r" * 53)) == {
        *always,
        ("DaemonSet", "node"),
        *policies,
    }


@EITHER
def test_only_the_api_pod_is_restricted(kubernetes, values):
    def admit(template):
        pod = {"apiVersion": "v1", "kind": "Pod", **template}
        pod["metadata"]["name"] = "trial"
        return kubernetes.attempt("-n", "strict", "create", "--dry-run=server", "-f-", input=pod)

    api, node = pods_of(accepted(kubernetes, values))
    output(admit(api))
    assert 'violates PodSecurity "restricted' in admit(node).stderr
    assert not {"hostPID", "hostIPC", "hostNetwork"} & set(node["spec"])
    for pod in (api, node):
        assert pod["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"]
        assert not pod["spec"]["automountServiceAccountToken"]


def test_each_role_gets_only_its_secrets(kubernetes):
    api, node = pods_of(accepted(kubernetes, LEAST))
    variables = {"database", "s3-key-id", "s3-secret"}
    assert secrets_in(api) == (variables, {"join-token", "master-key", "admin-key"})
    assert secrets_in(node) == (variables, {"join-token"})
    for pod in (api, node):
        expanded = re.findall(r"\$\((\w+)\)", " ".join(pod["spec"]["containers"][0]["args"]))
        assert set(expanded) == {"POD_IP", "MEMBER_NAME"}


@EITHER
def test_a_node_emulates_only_if_it_is_told_to(kubernetes, values):
    _, node = pods_of(accepted(kubernetes, values))
    assert ("--allow-emulation" in node["spec"]["containers"][0]["args"]) == (values is MOST)


def test_a_claim_becomes_the_volume_dir(kubernetes):
    _, node = pods_of(accepted(kubernetes, {**LEAST, "node": {"volumeClaim": "shared"}}))
    [container] = node["spec"]["containers"]
    [source] = (each for each in node["spec"]["volumes"] if "persistentVolumeClaim" in each)
    [mount] = (each for each in container["volumeMounts"] if each["name"] == source["name"])
    assert source["persistentVolumeClaim"] == {"claimName": "shared"}
    assert f"--volume-dir={mount['mountPath']}" in container["args"]


def test_each_peer_port_is_open_only_to_members(kubernetes):
    objects = accepted(kubernetes, MOST)
    api, node = (pod["metadata"]["labels"] for pod in pods_of(objects))
    for role, own in [("api", api), ("node", node)]:
        policy = objects["NetworkPolicy", role]["spec"]
        assert policy["podSelector"] == {"matchLabels": own}
        assert {rule["ports"][0]["port"]: rule["from"] for rule in policy["ingress"]} == {
            7443: [{"podSelector": {"matchLabels": each}} for each in (api, node)],
            **({8080: MOST["networkPolicy"]["clients"]} if role == "api" else {}),
        }
