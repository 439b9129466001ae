"""Rules for registries' addresses: where a repository lives, how far credentials go, and what is never contacted."""

import ipaddress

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
