"""ASGI middleware for origin checks, authentication, request limits and security headers."""

import secrets
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import FileResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

Role = Literal["look", "teach"]

STATIC_DIRECTORY = Path(__file__).with_name("static")
MAX_BODY_BYTES, MAX_VIDEO_BYTES = 40_000_000, 500_000_000
MAX_CONCURRENT_REQUESTS, MAX_LIVE_CONNECTIONS, MAX_EVENT_CONNECTIONS, MAX_CONCURRENT_VIDEOS = 64, 48, 256, 2
_MAX_JSON_BYTES, _MAX_PENDING_BYTES = 2_000_000, 200_000_000
LOOPBACK_HOSTS = frozenset({"localhost", "127.0.0.1", "::1"})

_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'; base-uri 'none'; form-action 'self'"
)
_DOCS_CONTENT_SECURITY_POLICY = (
    f"{_CONTENT_SECURITY_POLICY}; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'"
)


@dataclass(frozen=True)
class AccessPolicy:
    hosts: frozenset[str] = LOOPBACK_HOSTS
    tokens: tuple[str, str] | None = None  # for the look and teach roles; without tokens, every client may teach

    def list_links(self, url: str) -> dict[Role, str]:
        """Return the link to `url` for each role, or nothing if no token is needed."""
        roles: tuple[Role, Role] = ("look", "teach")
        return {role: f"{url}?token={token}" for role, token in zip(roles, self.tokens or (), strict=False)}

    def get_role(self, token: str) -> Role | None:
        if self.tokens is None:
            return "teach"
        is_look_token, is_teach_token = (
            secrets.compare_digest(token.encode(errors="replace"), expected.encode()) for expected in self.tokens
        )
        return "teach" if is_teach_token else "look" if is_look_token else None


def _create_error_response(status: int, detail: str) -> Response:
    return JSONResponse({"detail": detail}, status, {"Retry-After": "1"} if status == 503 else None)


@dataclass(frozen=True)
class _RequestLimits:
    """Requests of the same `kind` share `max_count`. Only bodies that are kept in memory count as pending bytes."""

    kind: str
    max_count: int
    max_bytes: int = 0
    is_in_memory: bool = True


def _get_request_limits(request: HTTPConnection) -> _RequestLimits:
    is_multipart = request.headers.get("content-type", "").startswith("multipart/")
    match request.scope["type"], request.scope["path"]:
        case "websocket", "/api/events":
            return _RequestLimits("events", MAX_EVENT_CONNECTIONS)
        case "websocket", _:
            return _RequestLimits("live", MAX_LIVE_CONNECTIONS)
        case _, "/api/videos" if is_multipart:
            return _RequestLimits("video", MAX_CONCURRENT_VIDEOS, MAX_VIDEO_BYTES, is_in_memory=False)
    return _RequestLimits("http", MAX_CONCURRENT_REQUESTS, MAX_BODY_BYTES if is_multipart else _MAX_JSON_BYTES)


class AccessMiddleware:
    def __init__(self, app: ASGIApp, access: AccessPolicy) -> None:
        self._app, self._access = app, access
        self._connection_counts: Counter[str] = Counter()
        self._pending_bytes = 0

    def _check_origin(self, request: HTTPConnection) -> Response | None:
        """Reject cross-site requests and DNS rebinding, by which other sites could reach a loopback server."""
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        try:
            is_allowed_host = urlsplit(f"//{host}").hostname in self._access.hosts
        except ValueError:
            is_allowed_host = False
        if not is_allowed_host:
            return _create_error_response(
                403, "the Host header names another machine; open the address that partsight printed"
            )
        scheme = "https" if request.scope["scheme"] in ("https", "wss") else "http"
        is_cross_site = (
            request.headers.get("sec-fetch-site") in ("cross-site", "same-site") and request.scope["path"] != "/"
        )
        if is_cross_site or origin not in (None, f"{scheme}://{host}"):
            return _create_error_response(403, "requests from another site's Origin are refused")
        return None

    def _authenticate_request(self, request: HTTPConnection) -> Response | None:
        """Set the request's role. A query token is moved to a cookie, to keep it out of the browser history."""
        path, get_role = request.scope["path"], self._access.get_role
        if path.startswith("/static/"):  # the page for an expired token needs its style sheet
            return None
        cookie = f"partsight-{(request.scope.get('server') or (None, 0))[1]}"
        token = request.headers.get("authorization", "").removeprefix("Bearer ") or request.cookies.get(cookie, "")
        query_token = request.query_params.get("token") if path == "/" else None
        if query_token and get_role(query_token) and get_role(token) != "teach":  # a link never lowers the role
            token = query_token
        request.state.role = get_role(token)
        if request.state.role is None and path.startswith("/api/"):
            return _create_error_response(
                401, "this needs a token; scan the QR code that partsight printed when it last started"
            )
        if request.state.role is None:
            return FileResponse(STATIC_DIRECTORY / "expired.html", 401, {"Cache-Control": "no-store"})
        if not (query_token and self._access.tokens):
            return None
        response = RedirectResponse("/", 303)
        response.set_cookie(cookie, token, secure=request.scope["scheme"] == "https", httponly=True)
        return response

    def _check_limits(self, request: HTTPConnection, limits: _RequestLimits, length: int) -> Response | None:
        if "transfer-encoding" in request.headers:
            return _create_error_response(411, "an upload needs a Content-Length")
        if length > limits.max_bytes:
            return _create_error_response(413, f"the upload is larger than the limit of {limits.max_bytes // 10**6} MB")
        if request.scope["path"].startswith("/api/") and (
            self._connection_counts[limits.kind] >= limits.max_count
            or self._pending_bytes + length * limits.is_in_memory > _MAX_PENDING_BYTES
        ):
            return _create_error_response(503, "the server is busy; try again in a moment")
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["Content-Security-Policy"] = (
                    _DOCS_CONTENT_SECURITY_POLICY if scope["path"] == "/docs" else _CONTENT_SECURITY_POLICY
                )
                headers.update({"X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin"})
                headers.setdefault("Cache-Control", "no-store" if scope["path"].startswith("/api/") else "no-cache")
            await send(message)

        request = HTTPConnection(scope)
        limits, length = _get_request_limits(request), int(request.headers.get("content-length", 0))
        if (
            early_response := self._check_origin(request)
            or self._authenticate_request(request)
            or self._check_limits(request, limits, length)
        ):
            if scope["type"] == "websocket":
                return await send({"type": "websocket.close"})
            return await early_response(scope, receive, send_with_headers)
        self._connection_counts[limits.kind] += 1
        self._pending_bytes += length * limits.is_in_memory
        try:
            return await self._app(scope, receive, send_with_headers)
        finally:
            self._connection_counts[limits.kind] -= 1
            self._pending_bytes -= length * limits.is_in_memory
