"""Addresses that a trigger must never make tagwake contact."""

import ipaddress

_AWS_ON_THE_NODE = ipaddress.ip_network("fd00:ec2::/64")  # what 169.254.0.0/16 is on IPv4


def is_link_local(host: str) -> bool:
    """Cloud metadata services live there. Names are checked again once they have been resolved."""
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return False
    return (getattr(address, "ipv4_mapped", None) or address).is_link_local or address in _AWS_ON_THE_NODE
