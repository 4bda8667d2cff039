"""Who may talk to the server, and what its pages may load."""

import hashlib
import hmac
from urllib.parse import urlencode, urlsplit

from flask import Flask, make_response, redirect, render_template, request
from werkzeug.wrappers import Response

from webui.api.errors import error_response

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
READING_METHODS = ("GET", "HEAD", "OPTIONS")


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
    app.before_request(_refuse_other_sites)
    app.before_request(lambda: _check_token(token) if token else _check_host())
    # Scripts cannot read the cookie, and the page needs the token to make a link that works for someone else.
    app.add_url_rule("/token", "token", lambda: ({"token": token}, {"Cache-Control": "no-store"}))

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers.extend(headers)
        return response


def _refuse_other_sites() -> Response | None:
    """Stop cross-site request forgery. Programs send neither header, and browsers at least one."""
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    foreign = site not in ("same-origin", "none") if site else origin and origin.partition("://")[2] != request.host
    if foreign and request.method not in READING_METHODS:
        return error_response(403, f"A page of another site may not send a {request.method} request here.", "Origin")
    return None


def _check_host() -> Response | None:
    host = request.headers.get("Host", "").lower()
    if host in LOOPBACK_NAMES or host.rpartition(":")[0] in LOOPBACK_NAMES:
        return None
    return error_response(403, "Without a token, this server answers only to localhost. Start it with --token.", "Host")


def _check_token(token: str) -> Response | None:
    def is_token(text: str | None) -> bool:
        return hmac.compare_digest((text or "").encode(errors="replace"), token.encode())

    # A host's cookies are shared by all of its ports, so each token needs a name of its own.
    cookie = f"skyseek_{hashlib.sha256(token.encode()).hexdigest()[:8]}"
    offered = request.form.get("token", request.args.get("token")) if request.path == "/" else None
    if is_token(offered):
        # The token moves to a cookie, so that it stays out of the history.
        others = [pair for pair in request.args.items(multi=True) if pair[0] != "token"]
        response = redirect(f"./?{urlencode(others)}", 303)
        response.set_cookie(cookie, token, httponly=True, samesite="Lax")
        return response
    bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
    if request.endpoint == "static" or is_token(request.cookies.get(cookie)) or is_token(bearer):
        return None
    if request.path == "/":
        response = make_response(render_template("sign-in.html", refused=offered is not None), 401)
    else:
        message = "Open the address that `skyseek serve` printed, or send its token as a Bearer."
        response = error_response(401, message, "token")
    response.headers["WWW-Authenticate"] = "Bearer"
    return response
