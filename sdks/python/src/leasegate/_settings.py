"""How to reach the sidecars: from a client's arguments, or else from the LEASEGATE_* variables."""

import os
import re
import ssl
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from ._errors import Invalid

File = str | os.PathLike[str]

_UNITS = {"ms|msecs?|millis(econds?)?": 0.001, "s|secs?|seconds?": 1, "m|mins?|minutes?": 60, "h|hrs?|hours?": 3600}


@dataclass(frozen=True)
class Address:
    name: str
    host: str | None = None
    port: int | None = None
    path: str | None = None
    tls: ssl.SSLContext | None = None


@dataclass(frozen=True)
class Settings:
    addresses: list[Address]
    timeout: float
    headers: dict[str, str] = field(repr=False)


def variable(name: str) -> str | None:
    """Without the blanks and the quotes that an environment file leaves on a value."""
    text = os.environ.get(f"LEASEGATE_{name}", "").strip()
    return re.sub(r"""^(["'])(.*)\1$""", r"\2", text).strip() or None


def timeout() -> float:
    text = variable("TIMEOUT") or "5s"
    part = r"(\d+(?:\.\d+)?) *([a-zA-Z]+) *"
    parts = [
        float(number) * length
        for number, unit in re.findall(part, text)
        for names, length in _UNITS.items()
        if unit != "M" and re.fullmatch(names, unit.lower())
    ]
    if not re.fullmatch(f"({part}){{{len(parts)}}}", text):
        raise Invalid(f"LEASEGATE_TIMEOUT is {text!r}: write a duration as 300ms, 10s or 5m")
    return sum(parts)


def headers(token: str | None, file: File | None) -> dict[str, str]:
    if token is None and file is None:
        token, file = variable("AUTH_TOKEN"), variable("AUTH_TOKEN_FILE")
    if token is not None and file is not None:
        raise Invalid("there is both an auth token and an auth token file: give one")
    if file is not None:
        try:
            token = Path(file).expanduser().read_text(encoding="utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise Invalid(f"the auth token file {file} cannot be read: {error}") from None
    if token is None:
        return {}
    if not re.fullmatch(r"[ -~]+", token.strip()):
        raise Invalid(f"{file or 'the auth token'} must hold the secret alone, as one line of ASCII")
    return {"authorization": f"Bearer {token.strip()}"}


def addresses(
    endpoints: str | Iterable[str] | None, ca: File | None, cert: File | None, key: File | None
) -> list[Address]:
    if endpoints is None:
        endpoints = variable("ENDPOINT") or "127.0.0.1:7420"
    ca, cert, key = ca or variable("CA"), cert or variable("CLIENT_CERT"), key or variable("CLIENT_KEY")
    if bool(cert) != bool(key):
        raise Invalid("a client certificate and its key go together: one is missing")
    tls = _tls(ca, cert, key) if ca or cert else None
    names = endpoints.split(",") if isinstance(endpoints, str) else endpoints
    found = [_address(name.strip(), tls) for name in names if name.strip()]
    if not found:
        raise Invalid("no endpoint was given")
    return found


def _address(name: str, tls: ssl.SSLContext | None) -> Address:
    if name.startswith("unix:"):
        return Address(name, path=os.path.expanduser(name.removeprefix("unix:").removeprefix("//")))
    try:
        url = urlsplit(name if "://" in name else f"//{name}")
        port = url.port or {"http": 80, "https": 443}.get(url.scheme)
        if url.scheme not in ("", "http", "https") or not url.hostname:
            raise ValueError("use host:port, http://, https:// or unix:PATH")
        if port is None:
            raise ValueError("the port is missing, as in host:7420")
        if url.scheme == "http" and tls:
            raise ValueError("TLS is configured, so use https://")
    except ValueError as error:
        raise Invalid(f"endpoint {name!r}: {error}") from None
    if url.scheme == "https":
        tls = tls or _tls(None, None, None)
    return Address(name, url.hostname, port, tls=tls)


def _tls(ca: File | None, cert: File | None, key: File | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["h2"])
    try:
        if ca:
            context.load_verify_locations(os.path.expanduser(ca))
        else:
            context.load_default_certs()
    except OSError as error:
        raise Invalid(f"the CA file {ca} gives no PEM certificate: {error}") from None
    try:
        if cert and key:
            # Without a password, an encrypted key would be asked for on the terminal.
            context.load_cert_chain(os.path.expanduser(cert), os.path.expanduser(key), password="")
    except OSError as error:
        raise Invalid(f"{cert} and {key} are not a PEM certificate and its unencrypted key: {error}") from None
    return context
