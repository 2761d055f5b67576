"""Who may use the server. Without a key, only programs and pages on its own machine."""

import hmac
import re
from ipaddress import ip_address

from fastapi import HTTPException, Request

from sc_ray.judges.remote import KEY, api_key
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.store import digest

_SHORTEST_KEY = 16
_LOCAL_PAGE = re.compile(r"https?://(localhost|127(\.\d+){3}|\[::1\])(:\d+)?")


def key_digest(host: str) -> str:
    """Of the key in the environment, for a server on this address. The key itself goes nowhere."""
    if not (key := api_key()) and is_loopback(host):
        return ""
    if len(key) < _SHORTEST_KEY:
        raise UserError(
            f"To listen on {host}{' with a key' * bool(key)}, set {KEY} to {_SHORTEST_KEY} or more "
            f"characters, as in: export {KEY}=$(openssl rand -hex 24)"
        )
    return digest(key.encode())


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def refusal(request: Request, expected_digest: str) -> HTTPException | None:
    if expected_digest:
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and hmac.compare_digest(digest(key.strip().encode()), expected_digest):
            return None
        detail = f"The API key is missing or wrong. Send `Authorization: Bearer KEY`, or set {KEY}."
        return HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
    # A browser would post another site's form to loopback, and a hosted judge costs money.
    if (origin := request.headers.get("origin")) and not _LOCAL_PAGE.fullmatch(origin):
        return HTTPException(403, f"A page from another machine needs a key. Start the server with {KEY}.")
    return None
