"""Addresses that a trigger must never make tagwake contact."""

import ipaddress


def is_link_local(host: str) -> bool:
    """Cloud metadata services live there. Names are checked again once they have been resolved."""
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return False
    return (getattr(address, "ipv4_mapped", None) or address).is_link_local
