"""Addresses that a trigger must never make tagwake contact."""

import ipaddress

from yarl import URL

_AWS_ON_THE_NODE = ipaddress.ip_network("fd00:ec2::/64")  # what 169.254.0.0/16 is on IPv4


def split_repository(repository: str) -> tuple[str, str]:
    """Return the host and the path of a normalised repository, such as `ghcr.io` and `acme/web`."""
    host, _, path = repository.partition("/")
    return host, path


def same_origin(one: URL, other: URL) -> bool:
    """Credentials go no further than this."""
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


def is_link_local(host: str) -> bool:
    """Cloud metadata services live there. Names are checked again once they have been resolved."""
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return False
    return (getattr(address, "ipv4_mapped", None) or address).is_link_local or address in _AWS_ON_THE_NODE
