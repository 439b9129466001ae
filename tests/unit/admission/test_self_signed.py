"""The webhook's own certificates, when what is stored cannot be used."""

from datetime import UTC, datetime, timedelta

import pytest

from tagwake_admission.self_signed import ca_bundle, renewed, to_serve

HOST, NOW = "tagwake-admission.tagwake.svc", datetime(2025, 1, 1, tzinfo=UTC)
(GOOD,), (OTHER,) = renewed([], HOST, NOW), renewed([], HOST, NOW)


@pytest.mark.parametrize(
    "stored",
    [
        b"",
        ca_bundle([GOOD]),
        ca_bundle([GOOD]) + OTHER.pem.removeprefix(ca_bundle([OTHER])),
        renewed([], "other.svc", NOW)[0].pem,
        renewed([], HOST, NOW - timedelta(days=366))[0].pem,
    ],
    ids=["empty", "no key", "another key", "another host", "expired"],
)
def test_an_unusable_pair_is_replaced_by_one_that_is_served_at_once(stored):
    (pair,) = renewed([stored], HOST, NOW)
    assert pair.pem != stored
    assert to_serve([pair], NOW) == pair


def test_a_replica_whose_clock_is_a_little_behind_keeps_a_new_pair():
    assert renewed([GOOD.pem], HOST, NOW - timedelta(minutes=30)) == [GOOD]


def test_the_bundle_holds_no_key():
    assert b"PRIVATE" not in ca_bundle([GOOD, OTHER])
