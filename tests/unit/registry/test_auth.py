import pytest
from yarl import URL

from tagwake.registry.auth import Challenge, parse_challenge, reading_scopes

BASIC, REALM = Challenge(None), URL("https://auth.example/token")


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("Basic", BASIC),
        ('Negotiate, Basic realm="r"', BASIC),
        ('Negotiate YWJj==, NTLM,BASIC realm="a, Bearer realm=https://x"', BASIC),
        (f'Basic realm="r", bEaReR Realm="{REALM}" , SERVICE = "a,b"', Challenge(REALM, "a,b")),
        (f'Bearer realm={REALM},scope="repository:a:pull,push"', Challenge(REALM, "", "repository:a:pull,push")),
        (f'Bearer error="a \\", b",realm="{REALM}", Other service="x"', Challenge(REALM)),
        ('Bearer realm="no address", Basic', BASIC),
        ("Negotiate", None),
        ("", None),
    ],
)
def test_any_challenge_that_can_be_answered(header, expected):
    assert parse_challenge(header) == expected


@pytest.mark.parametrize(
    ("wanted", "asked"),
    [
        ("", "repository:a/b:pull"),
        ("repository:a/b:metadata_read", "repository:a/b:metadata_read"),
        ("repository:a/b:push,pull,delete", "repository:a/b:pull"),
        ("repository:a/b:*", "repository:a/b:pull"),
        ("repository:b:pull", "repository:b:pull"),
        ("repository:mirror/a/b:pull", "repository:mirror/a/b:pull"),
        ("registry:catalog:* repository:other:pull repository:*:pull", "repository:a/b:pull"),
    ],
)
def test_a_scope_never_widens_our_rights(wanted, asked):
    assert reading_scopes(wanted, "a/b") == (asked,)
