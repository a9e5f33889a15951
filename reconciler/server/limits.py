"""What holds for every request: a cap on its body, and the headers that confine a browser."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from reconciler.errors import ReconcileError

LARGEST_BODY = 2**20
LARGEST_DEFINITIONS = 128 * 2**20
"""For the routes that take files. They read nothing before the token is checked."""
LARGEST_WEBHOOK = 32 * 2**20
"""GitHub sends up to 25 MB. It is hashed as it arrives, and never held."""

_TAKES_FILES = ("/plan", "/apply", "/import", "/saved-plans")
_WEBHOOK = "/api/v1/webhooks/git"
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


class TooLarge(ReconcileError):
    pass


def _largest_body(path: str) -> int:
    if path.endswith(_TAKES_FILES):
        return LARGEST_DEFINITIONS
    return LARGEST_WEBHOOK if path == _WEBHOOK else LARGEST_BODY


class Limits:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        most = _largest_body(scope["path"])
        declared, received = int(Headers(scope=scope).get("content-length", 0)), 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if max(declared, received) > most:
                raise TooLarge(f"the body is larger than {most >> 20} MB")
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                is_static = scope["path"].startswith("/static")
                headers.setdefault("Cache-Control", "no-cache" if is_static else "no-store")
            await send(message)

        return await self._app(scope, receive_within_limit, send_with_headers)
