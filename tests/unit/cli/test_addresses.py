import pytest

from tagwake.errors import BadInput
from tagwake_cli.commands.services import RunFlags
from tagwake_cli.flags import KafkaFlags, address


@pytest.mark.parametrize("text", [":8080", "0.0.0.0:80", "localhost:1", "[::1]:8080", "[::ffff:127.0.0.1]:80"])
def test_an_address_is_printed_as_it_was_written(text):
    assert str(address(text)) == text


@pytest.mark.parametrize("text", ["::1:8080", "[::1]", "[:::]:80", "[::1]:65536"])
def test_a_bad_ipv6_address_is_shown_the_form(text):
    with pytest.raises(BadInput, match=r"is not HOST:PORT; write an IPv6 address as \[ADDRESS\]:PORT"):
        address(text)


@pytest.mark.parametrize("text", ["kafka", "kafka:9092", "[::1]", "[::1]:9092"])
def test_a_broker_needs_no_port(text):
    assert KafkaFlags.checked({"brokers": [text]}).brokers == (text,)


@pytest.mark.parametrize("text", [":9092", "::1", "fd00::7:9092"])
def test_a_broker_needs_a_clear_host(text):
    with pytest.raises(BadInput, match=r"--brokers: .* is not HOST:PORT; "):
        KafkaFlags.checked({"brokers": [text]})


@pytest.mark.parametrize(("text", "size"), [("4Gi", 4 * 2**30), ("500MiB", 500 * 2**20), ("2GB", 2 * 10**9)])
def test_a_size_may_be_written_as_kubernetes_does(text, size):
    assert RunFlags.checked({"max_data_size": text}).max_data_size == size


@pytest.mark.parametrize("text", ["500", "lots", "", "-1Gi"])
def test_a_bad_size_gets_an_example(text):
    with pytest.raises(BadInput, match=r"--max-data-size: .* such as 500MiB"):
        RunFlags.checked({"max_data_size": text})
