"""Who may talk to the server, and what its pages may load."""

import hmac
from urllib.parse import urlencode, urlsplit

from flask import Flask, redirect, request
from werkzeug.wrappers import Response

from webui.api.errors import error_response

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
COOKIE = "skyseek_token"


def guard(app: Flask, token: str | None, basemap: str | None) -> None:
    """With no token, only requests addressed to this machine pass, which stops DNS rebinding."""
    outside = urlsplit(basemap.replace("{s}", "*")) if basemap else None
    images = f"'self' data: {outside.scheme}://{outside.netloc}" if outside else "'self' data:"
    headers = {
        "Content-Security-Policy": f"default-src 'self'; img-src {images}; "
        "object-src 'none'; base-uri 'none'; frame-ancestors 'none'",
        "X-Content-Type-Options": "nosniff",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Referrer-Policy": "strict-origin-when-cross-origin",
    }
    app.before_request(lambda: _check_token(token) if token else _check_host())

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers.extend(headers)
        return response


def _check_host() -> Response | None:
    host = request.headers.get("Host", "").lower()
    if host in LOOPBACK_NAMES or host.rpartition(":")[0] in LOOPBACK_NAMES:
        return None
    return error_response(403, "Without a token, this server answers only to localhost. Start it with --token.", "Host")


def _check_token(token: str) -> Response | None:
    def is_token(text: str | None) -> bool:
        return hmac.compare_digest((text or "").encode(errors="replace"), token.encode())

    if request.path == "/" and is_token(request.args.get("token")):
        # The token moves to a cookie, so that it stays out of the history and of shared links.
        response = redirect(f"./?{urlencode([pair for pair in request.args.items(multi=True) if pair[0] != 'token'])}")
        response.set_cookie(COOKIE, token, httponly=True, samesite="Lax")
        return response
    if is_token(request.cookies.get(COOKIE)) or is_token(
        request.headers.get("Authorization", "").removeprefix("Bearer ")
    ):
        return None
    response = error_response(
        401, "Open the address that `skyseek serve` printed, or send its token as a Bearer.", "token"
    )
    response.headers["WWW-Authenticate"] = "Bearer"
    return response
