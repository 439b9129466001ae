"""Proxies from the environment, by the rules of Go's httpproxy package, for which clusters are set up.

aiohttp's trust_env has other rules, and sends ~/.netrc's passwords on every request.
"""

import contextlib
import ipaddress
import os
import re
from collections.abc import Mapping

from yarl import URL

from tagwake.errors import BadInput

_WITH_PORT = re.compile(r"\[(.*)\]:(.*)|([^:]*):([^:]*)")


def proxy_for(url: URL, environment: Mapping[str, str] = os.environ) -> str | None:
    """Return the environment's proxy for a URL, or None.

    Raises BadInput for a proxy that cannot be used. Unlike Go, this does not exempt loopback; `proxy_unless_loopback`
    does.
    """
    name, proxy = _setting(f"{url.scheme}_proxy", environment)
    _, exempt = _setting("no_proxy", environment)
    if not proxy or any(_covers(entry.strip(), url) for entry in exempt.lower().split(",")):
        return None
    return checked_proxy(proxy if "://" in proxy else f"http://{proxy}", name)


def proxy_unless_loopback(url: URL) -> str | None:
    """Return the proxy for a URL exactly as Go chooses it, which is none for a loopback address."""
    return None if is_loopback(url) else proxy_for(url)


def checked_proxy(proxy: str, name: str) -> str:
    """Return the address if it is an HTTP proxy's. The error never quotes it, as it may hold a password."""
    if proxy.lower().startswith("socks"):
        raise BadInput(f"{name} is a SOCKS proxy, which tagwake cannot use; give it an HTTP proxy")
    with contextlib.suppress(ValueError):
        url = URL(proxy)
        if url.scheme in ("http", "https") and url.host:
            return proxy
    raise BadInput(f"{name} is not a proxy's address; write it as http://HOST:PORT")


def is_loopback(url: URL) -> bool:
    address = _address(url.raw_host or "")
    return address.is_loopback if address else url.raw_host == "localhost"


def _setting(name: str, environment: Mapping[str, str]) -> tuple[str, str]:
    """Return a variable's name and value. The upper-case one wins, unless it is empty."""
    chosen = name.upper() if environment.get(name.upper()) else name
    return chosen, environment.get(chosen, "")


def _covers(entry: str, url: URL) -> bool:
    """Whether one entry of NO_PROXY exempts the URL. Names are never resolved, and a bad entry exempts nothing."""
    host = url.raw_host or ""
    address = _address(host)
    if entry == "*":
        return True
    if "/" in entry:
        try:
            return address is not None and address in ipaddress.ip_network(entry, strict=False)
        except ValueError:
            return False
    name, port = entry, ""
    if parts := _WITH_PORT.fullmatch(entry):
        name, port = parts[1] or parts[3] or "", parts[2] or parts[4] or ""
    if not name or port not in ("", str(url.port)):
        return False
    if address:
        return address == _address(name)
    spellings = (host, url.host or "")  # an international name may be listed in either form
    if name.startswith((".", "*.")):
        return any(each.endswith(name.removeprefix("*")) for each in spellings)
    return any(each == name or each.endswith(f".{name}") for each in spellings)


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
