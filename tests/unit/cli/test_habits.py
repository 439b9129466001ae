"""kubectl's habits: flags before the verb, several names, and YAML."""

import pytest
import yaml

from tagwake.errors import quoted_prose
from tagwake.status.reading.workloads import names_in
from tagwake_cli.commands.approve import ApproveFlags
from tagwake_cli.main import with_command_first
from tagwake_cli.render.terminal import say_data
from tests.support import D1, R


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("-n shop status", "status -n shop"),
        ("--context=eu -A status -o json", "status --context=eu -A -o json"),
        ("-n status pause deploy/web", "pause -n status deploy/web"),
        ("-n plan --dry-run pause deploy/run", "pause -n plan --dry-run deploy/run"),
        ("--help status", "--help status"),
        ("-n shop", "-n shop"),
    ],
)
def test_flags_may_come_before_the_verb(typed, meant):
    assert with_command_first(typed.split()) == meant.split()


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        ("deploy/a sts/b deploy/a", ["deploy/a", "sts/b"]),
        ("deploy a b", ["deploy/a", "deploy/b"]),
        ("deploy", ["deploy"]),
    ],
)
def test_several_workloads_are_named_as_for_kubectl(typed, names):
    assert ["/".join(each) for each in names_in(typed.split())] == names


@pytest.mark.parametrize(
    ("typed", "selector", "names", "digest"),
    [
        ("deploy/a deploy/b 1.4.2", None, "deploy/a deploy/b", "1.4.2"),
        ("deploy a b2b2b2b", None, "deploy a", "b2b2b2b"),
        (f"deploy/a {R}@{D1}", None, "deploy/a", f"{R}@{D1}"),
        ("1.4.2", "team=shop", "", "1.4.2"),
        ("deploy/a deploy/b", None, "deploy/a deploy/b", ""),
    ],
)
def test_the_last_argument_of_approve_is_the_digest(typed, selector, names, digest):
    flags, found = ApproveFlags(workload=typed.split(), selector=selector).split()
    assert (" ".join(flags.workload), found) == (names, digest)


def test_yaml_keeps_text_as_text(capsys):
    document = [{"version": "1.10", "reason": "no\n- \x1b[2J", "until": "2027-01-01T00:00:00Z", "next": None}]
    say_data(document, "yaml")
    out = capsys.readouterr().out
    assert (yaml.safe_load(out), "\x1b" in out) == (document, False)


def test_a_list_is_not_taken_for_one_namespace():
    with pytest.raises(ValueError, match="name one namespace"):
        ApproveFlags(namespace="dev,staging")


def test_a_reason_keeps_its_letters_and_loses_its_control_characters():
    assert quoted_prose('für Köln 日本 "a"\n\x1b\u202e', 200) == r'"für Köln 日本 \"a\"\n\u001b\u202e"'
