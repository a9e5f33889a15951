"""Checks AWS Signature Version 4."""

import hashlib
import hmac
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import quote

from starlette.datastructures import Headers

from reconciler.server.authentication import Unauthorized
from reconciler.timing.instants import MINUTE, SECOND, Instant

ALGORITHM = "AWS4-HMAC-SHA256"
MOST_SKEW = 15 * MINUTE

# The manual has a space after `Credential=`, and leaves the region blank.
_AUTHORIZATION = re.compile(
    ALGORITHM
    + r" +Credential= *(?P<key>\w+)/(?P<scope>(?P<day>[0-9]{8})/[\w-]*/(?:cloudbasic|cbr)/aws4_request)"
    r" *, *SignedHeaders= *(?P<headers>[a-z0-9;-]+) *, *Signature= *(?P<signature>[0-9a-f]{64})",
    re.ASCII,
)


class Signed(NamedTuple):
    method: str
    path: str
    headers: Headers
    body: bytes


def signer_of(request: Signed, secret_of: Callable[[str], str | None], now: Instant) -> str:
    """Returns the access key. Raises `Unauthorized`."""
    claim = _AUTHORIZATION.fullmatch(request.headers.get("authorization", "").strip())
    if not claim:
        raise Unauthorized(f"sign the request with {ALGORITHM}, for the service cloudbasic")
    names, stamp = claim["headers"].split(";"), request.headers.get("x-amz-date", "")
    if not {"host", "x-amz-date"} <= set(names):
        raise Unauthorized("the signature must cover the headers host and x-amz-date")
    _check_time(stamp, claim["day"], now)
    body_hash = hashlib.sha256(request.body).hexdigest()
    if request.headers.get("x-amz-content-sha256", body_hash).lower() != body_hash:
        raise Unauthorized(
            "X-Amz-Content-Sha256 is not the body's hash; CloudBasic's Node sample sends that of an empty one"
        )
    headers = (
        f"{name}:{','.join(' '.join(v.split()) for v in request.headers.getlist(name))}" for name in names
    )
    canonical = "\n".join(
        [request.method, quote(request.path), "", *headers, "", claim["headers"], body_hash]
    )
    to_sign = "\n".join([ALGORITHM, stamp, claim["scope"], hashlib.sha256(canonical.encode()).hexdigest()])
    secret = secret_of(claim["key"])
    signature = f"AWS4{secret}".encode()
    for part in (*claim["scope"].split("/"), to_sign):
        signature = hmac.digest(signature, part.encode(), "sha256")
    if not hmac.compare_digest(signature.hex(), claim["signature"]) or secret is None:
        raise Unauthorized("the signature does not match, or its key is unknown, expired or revoked")
    return claim["key"]


def _check_time(stamp: str, day: str, now: Instant) -> None:
    try:
        signed_at = datetime.strptime(stamp, "%Y%m%dT%H%M%SZ").replace(tzinfo=UTC).timestamp() * SECOND
    except ValueError:
        raise Unauthorized("X-Amz-Date is written like 20171115T202130Z") from None
    if abs(signed_at - now) > MOST_SKEW or not stamp.startswith(day):
        raise Unauthorized(
            f"X-Amz-Date is over {MOST_SKEW // MINUTE} minutes off, or not of the credential's day"
        )
