"""A guest signs with placeholders and its gateway signs again. Secrets Manager holds values."""

import json
import os
import subprocess
from contextlib import closing

import pytest
from accounts import new_client, new_key
from egress import Plugged, bearer_rule, gateway_memory, signing_rule, store_secret
from harness import eventually, succeed
from issuers import Aws, signer_of, store_minted
from origins import connect, fetch, fresh_origin, received
from peers import BUILT, listens

from client import expect

KEY_ID = "airlock-AWS_ACCESS_KEY_ID-placeholder"
KEY = "airlock-AWS_SECRET_ACCESS_KEY-placeholder"
ARN = "arn:aws:secretsmanager:eu-west-1:123456789012:secret:"


@pytest.fixture
def aws(outside):
    mock = Aws(fresh_origin(outside, "issuer"))
    mock.origin.alias("sts.us-east-1.amazonaws.com")
    mock.origin.alias("secretsmanager.eu-west-1.amazonaws.com")
    return mock


def signed(service, key_id=KEY_ID, **more):
    """From a guest whose clock is wrong, as after a long sleep."""
    fields = {"x-amz-date": "20200101T000000Z", **more}
    names = ";".join(sorted(["host", *fields]))
    fields["authorization"] = (
        f"AWS4-HMAC-SHA256 Credential={key_id}/20200101/eu-west-1/{service}/aws4_request, "
        f"SignedHeaders={names}, Signature={'0' * 64}"
    )
    return fields


@pytest.mark.parametrize("how", ["https", "h2"])
def test_g56_the_gateway_signs_again_without_the_key(link, origin, aws, how):
    secret = store_minted(link.api, "aws", aws.settings(), origin.name)
    link.allow(origin.name, rules=[signing_rule(origin.name, secret)])
    with connect(link, origin, how) as client:
        client.post("/a%20b/c?z=1&a=%2F&flag", b"x" * 70_000, signed("sqs", **{"x-own": "a   b"}))
        unsigned = {"x-amz-content-sha256": "UNSIGNED-PAYLOAD"}
        client.get("/bucket/a%20b?uploads", signed("s3", **unsigned))
        client.get("/", signed("s3", "AKIASTRANGER", **unsigned))
    assert [signer_of(each, aws.keys) for each in origin.requests] == [aws.KEY_ID] * 2 + [None]
    assert origin.requests[0].body == b"x" * 70_000
    assert not origin.requests[0]["x-amz-date"].startswith("2020")
    assert aws.KEY.encode() not in gateway_memory(link.sandbox)


def test_an_assumed_role_signs_and_its_token_is_masked(link, origin, aws):
    role = {"role_arn": "arn:aws:iam::123456789012:role/agent", "external_id": "e x"}
    secret = store_minted(link.api, "aws", aws.settings(**role), origin.name)
    link.allow(origin.name, rules=[signing_rule(origin.name, secret)])
    origin.answer(aws.TOKEN.encode())
    for _ in range(2):
        assert fetch(link, origin, fields=signed("sqs")).body == b"*" * len(aws.TOKEN)
    assert [signer_of(each, aws.keys) for each in origin.requests] == [aws.ROLE_KEY_ID] * 2
    assert received(origin, "x-amz-security-token") == [aws.TOKEN] * 2
    assert "x-amz-security-token" in received(origin)[0]
    assert [(each["RoleArn"], each["ExternalId"]) for each in aws.actions] == [(*role.values(),)]


def test_g56_aws_keys_are_never_sent_as_a_value(link, origin, aws):
    keys = store_minted(link.api, "aws", aws.settings(), origin.name)
    link.allow(origin.name, rules=[bearer_rule(origin.name, keys)])
    assert fetch(link, origin).status == 403
    plain = store_secret(link.api, "value", origin.name)
    link.allow(origin.name, rules=[signing_rule(origin.name, plain)])
    assert fetch(link, origin, fields=signed("sqs")).status == 403
    assert origin.requests == []


def test_an_exclusive_rule_refuses_the_guests_own_keys(link, origin, aws):
    secret = store_minted(link.api, "aws", aws.settings(), origin.name)
    link.allow(origin.name, rules=[{**signing_rule(origin.name, secret), "exclusive": True}])
    assert fetch(link, origin, fields=signed("sqs", "AKIASTRANGER")).status == 403
    assert fetch(link, origin, fields=signed("sqs")).status == 200
    assert [signer_of(each, aws.keys) for each in origin.requests] == [aws.KEY_ID]


def test_a_real_guest_signs_with_its_placeholders(server, api, origin, aws):
    settings = json.dumps(aws.settings()).encode()
    succeed(server, "secret", "set", "--kind", "aws", "AWS_KEYS", origin.name, input=settings)
    curl = (
        'curl -s --aws-sigv4 aws:amz:eu-west-1:sqs -u "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY"'
    )
    flags = ("--allow", origin.name, "--secret", f"AWS_KEYS@{origin.name}")
    succeed(server, "run", *flags, "--", "sh", "-c", f"{curl} -d a=1 https://{origin.name}/")
    assert [signer_of(each, aws.keys) for each in origin.requests] == [aws.KEY_ID]


def refer(api, name, status=201, **more):
    body = {"provider": "aws_secrets_manager", "secret_arn": ARN + name, "request_id": name, **more}
    return expect(api.post("/v1/credential-references", json=body), status)


def test_references_need_the_operators_credentials(api):
    assert "--aws-credentials" in str(refer(api, "any", 400))


def test_g59_a_reference_reads_only_what_is_tagged_for_its_organisation(
    own_server, outside, origin, aws, tmp_path
):
    keys = tmp_path / "aws.json"
    keys.write_text(json.dumps(aws.settings()))
    api = own_server.start(*outside.flags, "--aws-credentials", keys).api
    org_id = new_key(api)["api_key"]["org_id"]
    aws.stored = {ARN + "ours": ("Bearer from-aws", org_id), ARN + "theirs": ("no", "org_other")}
    made = {name: refer(api, name) for name in ("ours", "theirs", "absent")}
    assert refer(api, "ours") == made["ours"]
    refer(api, "ours", 409, secret_arn=ARN + "another")
    refer(api, "new", 400, secret_arn=ARN.replace("eu-west-1", "evil.test/") + "a")
    refer(api, "new", 422, region="eu-west-1")
    refer(new_client(api, project="narrow"), "ours", 403)
    assert aws.actions == []

    with closing(Plugged(api)) as link:
        for name, status in (("theirs", 403), ("absent", 502), ("ours", 200)):
            rule = bearer_rule(origin.name, {"id": made[name]["credential_reference_id"]})
            del rule["credential_header_bindings"][0]["value_template"]
            link.allow(origin.name, rules=[rule])
            assert fetch(link, origin).status == status
    assert received(origin) == ["Bearer from-aws"]
    assert aws.actions.count("secretsmanager.GetSecretValue") == 1


@pytest.fixture(scope="module")
def minio(outside, tmp_path_factory):
    folder, address = tmp_path_factory.mktemp("minio"), outside.host("minio.test")
    certificate, begin, key = (
        outside.authority.issue("minio.test").read_text().partition("-----BEGIN PRIVATE")
    )
    (folder / "public.crt").write_text(certificate)
    (folder / "private.key").write_text(begin + key)
    env = {"MINIO_ROOT_USER": Aws.KEY_ID, "MINIO_ROOT_PASSWORD": Aws.KEY, "MINIO_BROWSER": "off"}
    argv = [BUILT / "s3/bin/minio", "server", "--certs-dir", folder, "--address", f"{address}:443"]
    outside.ip(f"address add {address}/32 dev lo")  # MinIO listens only on what an interface has
    with outside.entered():
        process = subprocess.Popen([*argv, folder / "data"], env={**env, "HOME": str(folder)})
    eventually(lambda: listens(outside, address, 443))
    yield "minio.test"
    process.kill()
    process.wait()


@pytest.mark.slow
@pytest.mark.parametrize("as_role", [False, True])
def test_the_real_cli_uploads_in_parts_to_minio(link, minio, tmp_path, as_role):
    settings = {"access_key_id": Aws.KEY_ID, "secret_access_key": Aws.KEY}
    if as_role:
        settings |= {"role_arn": "arn:aws:iam::123456789012:role/a", "sts_url": f"https://{minio}/"}
    secret = store_minted(link.api, "aws", settings, minio)
    link.allow(minio, rules=[{**signing_rule(minio, secret), "exclusive": True}])
    (tmp_path / "root.pem").write_text(link.root)
    (tmp_path / "resolv.conf").write_text("nameserver 169.254.0.22")
    env = {
        "AWS_ACCESS_KEY_ID": KEY_ID,
        "AWS_SECRET_ACCESS_KEY": KEY,
        "AWS_CA_BUNDLE": "root.pem",
        "AWS_ENDPOINT_URL": f"https://{minio}",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "HOME": str(tmp_path),
        "PATH": os.environ["PATH"],
    }

    def cli(*arguments):
        script = 'mount --bind resolv.conf /etc/resolv.conf && exec "$@"'
        argv = [
            "unshare",
            "--mount",
            "sh",
            "-c",
            script,
            "sh",
            BUILT / "awscli/bin/aws",
            *arguments,
        ]
        with link.entered():
            result = subprocess.run(argv, env=env, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    bucket, key, data = f"bucket-{int(as_role)}", "a folder/ü+&=.bin", os.urandom(30 << 20)
    (tmp_path / "sent").write_bytes(data)
    cli("s3", "mb", f"s3://{bucket}")
    cli("s3", "cp", "sent", f"s3://{bucket}/{key}")
    [listed] = json.loads(cli("s3api", "list-objects-v2", "--bucket", bucket))["Contents"]
    assert (listed["Key"], listed["ETag"][-3:]) == (key, '-4"')
    cli("s3", "cp", f"s3://{bucket}/{key}", "received")
    assert (tmp_path / "received").read_bytes() == data
    cli("s3", "rb", "--force", f"s3://{bucket}")
