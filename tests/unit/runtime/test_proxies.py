"""The rules of Go's httpproxy. No name here is looked up."""

import pytest
from yarl import URL

from tagwake.errors import BadInput
from tagwake.kube.kubeconfig import Server
from tagwake.kube.route import Route
from tagwake.runtime.proxies import proxy_for

PROXY = "http://proxy.example:3128"


@pytest.mark.parametrize(
    ("no_proxy", "exempt", "proxied"),
    [
        ("10.96.0.0/12", ["10.96.0.1", "10.111.255.1:6443", "[::ffff:10.96.0.1]"], ["10.112.0.1", "[fd00::1]", "a.b"]),
        ("10.96.0.1/12", ["10.97.0.1"], []),
        ("fd00::/8", ["[fd00::1]:6443"], ["[fc00::1]", "10.0.0.1"]),
        ("10.0.0.1", ["10.0.0.1:8443"], ["110.0.0.1"]),
        ("10.0.0.1:443", ["10.0.0.1"], ["10.0.0.1:6443"]),
        ("fd00:0::1", ["[fd00::1]"], ["[fd00::2]"]),
        ("[fd00::1]:6443", ["[fd00::1]:6443"], ["[fd00::1]"]),
        ("corp.example", ["corp.example", "a.b.corp.example:1"], ["mycorp.example", "corp.example.net"]),
        (".corp.example", ["a.corp.example"], ["corp.example"]),
        ("*.corp.example", ["a.corp.example"], ["corp.example", "mycorp.example"]),
        ("*corp.example", [], ["corp.example", "mycorp.example"]),
        ("corp.example:443", ["a.corp.example"], ["a.corp.example:6443"]),
        (" a.example , CORP.Example,", ["a.example", "Corp.EXAMPLE"], ["b.example"]),
        ("bücher.example", ["xn--bcher-kva.example"], []),
        ("a.example,*", ["b.example", "10.0.0.1"], []),
        (",:443,10.0.0.0/99,http://a.example,[", [], ["a.example", "10.0.0.1"]),
    ],
)
def test_no_proxy(no_proxy, exempt, proxied):
    environment = {"HTTPS_PROXY": PROXY, "NO_PROXY": no_proxy}
    found = {host: proxy_for(URL(f"https://{host}"), environment) for host in exempt + proxied}
    assert found == dict.fromkeys(exempt) | dict.fromkeys(proxied, PROXY)


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({"HTTPS_PROXY": "proxy.example:3128"}, PROXY),
        ({"HTTPS_PROXY": "me:secret@proxy.example:3128"}, "http://me:secret@proxy.example:3128"),
        ({"https_proxy": PROXY}, PROXY),
        ({"HTTPS_PROXY": PROXY, "https_proxy": "http://other.example"}, PROXY),
        ({"HTTPS_PROXY": "", "https_proxy": PROXY}, PROXY),
        ({"HTTPS_PROXY": PROXY, "no_proxy": "api.example"}, None),
        ({"HTTPS_PROXY": PROXY, "NO_PROXY": "other.example", "no_proxy": "api.example"}, PROXY),
        ({"HTTP_PROXY": PROXY, "ALL_PROXY": PROXY}, None),
        ({"HTTPS_PROXY": "socks5://proxy.example", "NO_PROXY": "api.example"}, None),
    ],
)
def test_which_variable_counts(environment, expected):
    assert proxy_for(URL("https://api.example"), environment) == expected


@pytest.mark.parametrize("proxy", ["socks5://me:secret@proxy.example", "ftp://me:secret@a", "me:secret@a:b", "http://"])
def test_a_proxy_that_cannot_be_used_is_refused_without_its_password(proxy):
    with pytest.raises(BadInput, match=r"^https_proxy is ") as caught:
        proxy_for(URL("https://api.example"), {"https_proxy": proxy})
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("cluster", "expected"),
    [
        ({"server": "https://api.example"}, URL(PROXY)),
        ({"server": "https://10.96.0.1"}, None),
        ({"server": "https://10.96.0.1", "proxy-url": "http://own.example"}, URL("http://own.example")),
        *(({"server": f"https://{host}:6443"}, None) for host in ("localhost", "127.0.0.2", "[::1]")),
    ],
)
def test_the_api_servers_proxy(cluster, expected, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", PROXY)
    monkeypatch.setenv("NO_PROXY", "10.96.0.0/12")
    assert Route.to(Server.model_validate(cluster)).proxy == expected
