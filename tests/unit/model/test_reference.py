import pytest

from tagwake.errors import BadInput
from tagwake.model.reference import parse_reference
from tagwake.registry.addresses import is_link_local
from tests.support import cases


@cases("references", key="input")
def test_a_reference_reads_as_distribution_reads_it(case):
    if not case["valid"]:
        with pytest.raises(BadInput, match="is not an image reference"):
            parse_reference(case["input"])
        return
    found = parse_reference(case["input"])
    expected = tuple(case[name] for name in ("registry", "repository", "tag", "digest"))
    assert (found.registry, found.path, found.tag, found.digest) == expected


@pytest.mark.parametrize("host", ["169.254.0.7", "[fe80::1]", "fe80::1%eth0", "::ffff:169.254.0.7", "[fd00:ec2::7]"])
def test_link_local_addresses_are_recognised(host):
    assert is_link_local(host)


@pytest.mark.parametrize("host", ["127.0.0.1", "192.0.2.1", "[2001:db8::1]", "reg.example"])
def test_other_addresses_are_not(host):
    assert not is_link_local(host)


@pytest.mark.parametrize(
    "text", ["web", "Library/nginx", "LOCALHOST/web", "Index.Docker.IO/web", "Reg.Example:5000/web"]
)
def test_a_normalised_name_still_means_the_same_registry(text):
    found = parse_reference(text)
    again = parse_reference(found.repository)
    assert (again.registry.lower(), again.repository) == (found.registry.lower(), found.repository)
