"""Whom a client trusts, by the rules of kubectl and other Go programs.

Only the standard library is imported, so that the tests can run this file on other versions of Python.
"""

import ssl


def client_context(ca: bytes | None = None, *, also_system: bool = False) -> ssl.SSLContext:
    """Return a context that verifies servers against the PEM in `ca`, or else the system's CAs.

    Raises OSError if `ca` holds no certificate.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Python 3.13's default refuses a chain with no Authority Key Identifier, which older EKS clusters have.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    # Go trusts each certificate that it is given, whether or not that is a root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if ca is None or also_system:
        context.load_default_certs()
    if ca is not None:
        # Bundles have comments in any language, and OpenSSL is given only ASCII. An empty text would be a ValueError.
        context.load_verify_locations(cadata=ca.decode("ascii", "ignore") + "\n")
    return context


def reason(error: BaseException) -> str:
    """Return OpenSSL's own words for a failure, such as "certificate has expired"."""
    code = getattr(error, "reason", None) or ""
    words = getattr(error, "verify_message", None) or code.lower().replace("_", " ") or str(error)
    return words.partition(" (_ssl.c")[0].rstrip(".")
