"""Rules for registries' addresses: where a repository lives, how far credentials go, and what is never contacted."""

import ipaddress
import socket
from collections.abc import Iterable

from yarl import URL

_AWS_ON_THE_NODE = ipaddress.ip_network("fd00:ec2::/64")  # what 169.254.0.0/16 is on IPv4


def same_origin(one: URL, other: URL) -> bool:
    """Whether two URLs have one scheme, host and port. Credentials go no further than that."""
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


def is_link_local(host: str) -> bool:
    """Whether a host is a link-local address, which a trigger must never make tagwake contact.

    Cloud metadata services live there. Names are checked again once they have been resolved.
    """
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return False
    return (getattr(address, "ipv4_mapped", None) or address).is_link_local or address in _AWS_ON_THE_NODE


def is_loopback(host: str) -> bool:
    """Whether a host is an address or a reserved name of this machine. Other names are checked once resolved."""
    name = host.strip("[]").rstrip(".").lower()
    if name.rpartition(".")[2] == "localhost":
        return True
    try:
        # Unlike ipaddress, inet_aton reads 127.1 and 2130706433, as a proxy's resolver would.
        address = ipaddress.ip_address(name if ":" in name else socket.inet_aton(name))
    except (ValueError, OSError):
        return False
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified  # a connection to 0.0.0.0 reaches loopback


def is_named(url: URL, patterns: Iterable[str]) -> bool:
    """Whether a pattern spells out a URL's host, with its port or `*`. A wildcard in the host names nothing."""
    host = url.host_subcomponent
    spellings = {url.host_port_subcomponent, f"{host}:{url.port}", f"{host}:*"}
    return "*" not in (host or "*") and not spellings.isdisjoint(patterns)
