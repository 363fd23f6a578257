"""MinIO, which checks every signature, and enough of an S3 client to look into a bucket."""

import base64
import datetime
import hashlib
import hmac
import secrets
import uuid
from contextlib import suppress
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

import httpx
from harness import PATIENCE
from parts import Part
from peers import BUILT

BUCKET, REGION = "airlock", "eu-west-1"
RETENTION = b"""<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled>
<Rule><DefaultRetention><Mode>COMPLIANCE</Mode><Days>1</Days></DefaultRetention></Rule>
</ObjectLockConfiguration>"""


def sha256(data):
    return hashlib.sha256(data).hexdigest()


class S3(Part):
    def __init__(self, host, folder):
        super().__init__("s3", host, folder)
        self.key_id, self.secret = secrets.token_hex(8), secrets.token_hex(16)
        self.env = {"AWS_ACCESS_KEY_ID": self.key_id, "AWS_SECRET_ACCESS_KEY": self.secret}
        self.authority = f"{host.address}:{self.port}"
        self.url = f"http://{self.authority}"
        self.http = httpx.Client(base_url=self.url, timeout=60 * PATIENCE, trust_env=False)

    def install(self):
        self.start().call("PUT", "")

    def launch(self):
        program = BUILT / "s3/bin/minio"
        assert program.exists(), "there is no S3 server: run `make build/peers/s3/bin/minio`"
        env = {
            "HOME": str(self.folder),
            "MINIO_ROOT_USER": self.key_id,
            "MINIO_ROOT_PASSWORD": self.secret,
            "MINIO_SITE_REGION": REGION,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
        }
        self.spawn([program, "server", "--address", self.authority, self.folder / "data"], env)

    def is_ready(self):
        with suppress(httpx.TransportError):
            return self.request("GET", "/").is_success
        return False

    def request(self, method, path, query=(), body=b"", headers=()):
        now = datetime.datetime.now(datetime.UTC).strftime("%Y%m%dT%H%M%SZ")
        path, query = quote(path), urlencode(sorted(dict(query).items()), quote_via=quote)
        fields = {"host": self.authority, "x-amz-content-sha256": sha256(body), "x-amz-date": now}
        fields = dict(sorted({**fields, **dict(headers)}.items()))
        names, scope = ";".join(fields), f"{now[:8]}/{REGION}/s3/aws4_request"
        lines = [f"{name}:{value}" for name, value in fields.items()]
        canonical = "\n".join([method, path, query, *lines, "", names, sha256(body)])
        claim = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{sha256(canonical.encode())}"
        signature = f"AWS4{self.secret}".encode()
        for step in (*scope.split("/"), claim):
            signature = hmac.digest(signature, step.encode(), "sha256")
        fields["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={self.key_id}/{scope}, "
            f"SignedHeaders={names}, Signature={signature.hex()}"
        )
        return self.http.request(method, f"{path}?{query}", headers=fields, content=body)

    def call(self, method, key, bucket=BUCKET, **options):
        response = self.request(method, f"/{bucket}/{key}", **options)
        assert response.is_success, response.text
        return response.content

    def fresh(self):
        return Prefix(self, f"under/{uuid.uuid4().hex[:12]}")

    def fresh_with_object_lock(self):
        """In a bucket of its own, where no version of an object can be deleted for a day."""
        bucket = f"locked-{uuid.uuid4().hex[:12]}"
        self.call("PUT", "", bucket, headers={"x-amz-bucket-object-lock-enabled": "true"})
        digest = {"content-md5": base64.b64encode(hashlib.md5(RETENTION).digest()).decode()}
        self.call("PUT", "", bucket, query={"object-lock": ""}, body=RETENTION, headers=digest)
        return Prefix(self, "under", bucket)

    def close(self):
        self.http.close()
        super().close()


class Prefix:
    """One cluster's share of the bucket. Keys are relative to it."""

    def __init__(self, server, path, bucket=BUCKET):
        self.server, self.path, self.bucket = server, path, bucket
        self.url = f"s3://{bucket}/{path}?region={REGION}&endpoint={server.url}"

    def sizes(self):
        """Of every object, by key."""
        found, query = {}, {"list-type": "2", "prefix": f"{self.path}/"}
        while True:
            page = ElementTree.fromstring(self.server.call("GET", "", self.bucket, query=query))
            for item in page.iterfind("{*}Contents"):
                key = item.findtext("{*}Key").removeprefix(f"{self.path}/")
                found[key] = int(item.findtext("{*}Size"))
            if page.findtext("{*}IsTruncated") != "true":
                return found
            query["continuation-token"] = page.findtext("{*}NextContinuationToken")

    def added_since(self, before):
        return {key: size for key, size in self.sizes().items() if key not in before}

    def get(self, key):
        return self.server.call("GET", f"{self.path}/{key}", self.bucket)

    def put(self, key, data):
        self.server.call("PUT", f"{self.path}/{key}", self.bucket, body=data)

    def copy_to(self, other):
        for key in self.sizes():
            other.put(key, self.get(key))
