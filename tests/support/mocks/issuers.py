"""Mocks of the servers that issue credentials, each as strict as its specification."""

import base64
import datetime
import hashlib
import hmac
import json
import re
import secrets
import threading
import time
from urllib.parse import parse_qsl, quote, unquote_plus, urlsplit

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from client import expect


def store_minted(api, kind, settings, *hosts, **more):
    name = f"S_{secrets.token_hex(8)}"
    body = {"name": name, "kind": kind, "settings": settings, "hosts": hosts, **more}
    return expect(api.post("/v1/secrets", json=body), 201)


def in_seconds(seconds):
    then = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=seconds)
    return then.strftime("%Y-%m-%dT%H:%M:%SZ")


class Issuer:
    """`answer` returns a status and a body. `before_reply` may hold the reply up, or end it."""

    def __init__(self, origin):
        self.origin, self.lock, self.before_reply = origin, threading.Lock(), lambda stream: None
        origin.handler = self._handle

    def _handle(self, stream):
        request = stream.finish()
        with self.lock:
            status, body = self.answer(request)
        self.before_reply(stream)
        stream.respond((body if isinstance(body, str) else json.dumps(body)).encode(), (), status)


class OAuth2(Issuer):
    """RFC 6749. As RFC 9700 advises, a refresh token that is used twice revokes its family."""

    CLIENT, SECRET = "the:client", "s3cret +/%&="

    def __init__(self, origin, lifetime=3600, rotates=True):
        super().__init__(origin)
        self.lifetime, self.rotates, self.failure = lifetime, rotates, None
        self.first = self.current = f"refresh-{secrets.token_hex(8)}"
        self.issued, self.presented, self.forms = [], [], []

    def settings(self, **more):
        url = f"https://{self.origin.name}/token"
        return {"token_url": url, "client_id": self.CLIENT, "client_secret": self.SECRET, **more}

    def _login(self, request, form):
        if not request["authorization"]:
            return [form.get("client_id"), form.get("client_secret")]
        assert "client_secret" not in form, "two ways to authenticate"
        login = base64.b64decode(request["authorization"].removeprefix("Basic ")).decode()
        return [unquote_plus(part) for part in login.split(":")]

    def answer(self, request):
        if self.failure:
            return self.failure
        assert (request[":method"], request.target) == ("POST", "/token")
        assert request["content-type"] == "application/x-www-form-urlencoded"
        form = dict(parse_qsl(request.body.decode(), strict_parsing=True))
        self.forms.append(form)
        if self._login(request, form) != [self.CLIENT, self.SECRET]:
            return 401, {"error": "invalid_client", "error_description": str(form)}
        reply = {"token_type": "Bearer", "expires_in": self.lifetime}
        if form["grant_type"] == "refresh_token":
            self.presented.append(form["refresh_token"])
            if form["refresh_token"] != self.current:
                self.current = None
                return 400, {"error": "invalid_grant"}
            if self.rotates:
                reply["refresh_token"] = self.current = f"refresh-{secrets.token_hex(8)}"
        else:
            assert form["grant_type"] == "client_credentials"
        self.issued.append(f"access-{secrets.token_hex(8)}")
        return 200, {**reply, "access_token": self.issued[-1]}


def from_base64url(text):
    assert re.fullmatch(r"[-\w]+", text)
    return base64.urlsafe_b64decode(text + "==")


class GitHub(Issuer):
    """Its route "Create an installation access token for an app"."""

    def __init__(self, origin):
        super().__init__(origin)
        self.key, self.orders = rsa.generate_private_key(65537, 2048), []
        self.pem = self.key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        ).decode()

    def settings(self, **more):
        url = f"https://{self.origin.name}/api/v3/"
        return {"app_id": 7, "installation_id": 42, "api_url": url, "repositories": ["app"], **more}

    def answer(self, request):
        assert request.target == "/api/v3/app/installations/42/access_tokens"
        assert request["user-agent"]
        signed, _, signature = request["authorization"].removeprefix("Bearer ").rpartition(".")
        self.key.public_key().verify(
            from_base64url(signature), signed.encode(), padding.PKCS1v15(), hashes.SHA256()
        )
        header, claims = (json.loads(from_base64url(part)) for part in signed.split("."))
        assert (header["alg"], claims["iss"]) == ("RS256", "7")
        assert claims["iat"] <= time.time() < claims["exp"] <= time.time() + 600
        self.orders.append(json.loads(request.body))
        return 201, {"token": "ghs_installation", "expires_at": in_seconds(3600)}


AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=([^/]+)/([^,]+), ?SignedHeaders=([^,]+), ?Signature=(\w+)"
)


def signer_of(request, keys):
    """The id of the key that has signed it by Signature Version 4, or None."""
    key_id, scope, names, signature = AUTHORIZATION.fullmatch(request["authorization"]).groups()
    url = urlsplit(request.target)
    is_s3 = scope.split("/")[2] == "s3"
    pairs = [(quote(k, ""), quote(v, "")) for k, v in parse_qsl(url.query, keep_blank_values=True)]
    values = {name: ",".join(request.all(name)) for name in names.split(";")}
    values["host"] = request.host
    canonical = [
        request[":method"],
        url.path if is_s3 else quote(url.path),
        "&".join(f"{name}={value}" for name, value in sorted(pairs)),
        *(f"{name}:{' '.join(value.split())}" for name, value in values.items()),
        "",
        names,
        request["x-amz-content-sha256"] or hashlib.sha256(request.body).hexdigest(),
    ]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    key = f"AWS4{keys.get(key_id)}".encode()
    for part in (
        *scope.split("/"),
        f"AWS4-HMAC-SHA256\n{request['x-amz-date']}\n{scope}\n{digest}",
    ):
        key = hmac.digest(key, part.encode(), "sha256")
    return key_id if key.hex() == signature else None


class Aws(Issuer):
    """AssumeRole of STS, and DescribeSecret and GetSecretValue of Secrets Manager."""

    KEY_ID, KEY = "AKIAEXAMPLE", "long-lived/key+0123456789"
    ROLE_KEY_ID, ROLE_KEY, TOKEN = (
        "ASIAEXAMPLE",
        "role/key+9876543210",
        "session/token+0123456789==",
    )

    def __init__(self, origin):
        super().__init__(origin)
        self.keys = {self.KEY_ID: self.KEY, self.ROLE_KEY_ID: self.ROLE_KEY}
        self.stored, self.actions = {}, []

    def settings(self, **more):
        return {"access_key_id": self.KEY_ID, "secret_access_key": self.KEY, **more}

    def answer(self, request):
        if signer_of(request, self.keys) != self.KEY_ID:
            return (
                403,
                "<ErrorResponse><Error><Code>SignatureDoesNotMatch</Code></Error></ErrorResponse>",
            )
        service = request["authorization"].split("/")[3]
        assert request.host.startswith(service + ".")
        return (self._sts if service == "sts" else self._secrets_manager)(request)

    def _sts(self, request):
        form = dict(parse_qsl(request.body.decode()))
        assert (form["Action"], form["Version"]) == ("AssumeRole", "2011-06-15")
        assert re.fullmatch(r"[\w+=,.@-]{2,64}", form["RoleSessionName"])
        self.actions.append(form)
        return 200, (
            '<AssumeRoleResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/">'
            f"<AssumeRoleResult><Credentials><AccessKeyId>{self.ROLE_KEY_ID}</AccessKeyId>"
            f"<SecretAccessKey>{self.ROLE_KEY}</SecretAccessKey>"
            f"<SessionToken>{self.TOKEN}</SessionToken><Expiration>{in_seconds(3600)}</Expiration>"
            "</Credentials></AssumeRoleResult></AssumeRoleResponse>"
        )

    def _secrets_manager(self, request):
        assert request["content-type"] == "application/x-amz-json-1.1"
        self.actions.append(request["x-amz-target"])
        arn = json.loads(request.body)["SecretId"]
        if arn not in self.stored:
            return 400, {"__type": "ResourceNotFoundException"}
        value, owner = self.stored[arn]
        if request["x-amz-target"] == "secretsmanager.DescribeSecret":
            return 200, {"ARN": arn, "Tags": [{"Key": "space-org-id", "Value": owner}]}
        assert request["x-amz-target"] == "secretsmanager.GetSecretValue"
        return 200, {"ARN": arn, "SecretString": value}
