import pytest
from yarl import URL

from tagwake.registry.addresses import is_loopback, is_named


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "127.9.9.9", "127.1", "2130706433", "0.0.0.0", "[::1]", "::", "::ffff:7f00:1", "a.LocalHost."]
)
def test_each_spelling_of_loopback_is_recognised(host):
    assert is_loopback(host)


@pytest.mark.parametrize("host", ["10.0.0.1", "ghcr.io", "localhost.example", "fd00::1", ""])
def test_other_hosts_are_not_loopback(host):
    assert not is_loopback(host)


@pytest.mark.parametrize(
    ("url", "pattern", "named"),
    [
        ("http://localhost:5000", "localhost:5000", True),
        ("http://[::1]:5000", "[::1]:*", True),
        ("https://localhost", "localhost", True),
        ("https://localhost", "localhost:443", True),
        ("http://localhost:5000", "localhost", False),
        ("http://localhost:5000", "localhost:5001", False),
        *(("http://a.example:5000", each, False) for each in ("*", "*:*", "*:5000", "*.example:5000")),
    ],
)
def test_only_a_pattern_that_spells_out_the_host_names_it(url, pattern, named):
    assert is_named(URL(url), [pattern]) == named
