import re
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tagwake.model.kinds import kind_of
from tagwake.model.outcome import OutcomeType
from tagwake_cli.main import load_command
from tagwake_notifier.chat.wording import MAX_BODY, message, sanitize
from tests.support import D2, ROOT, R
from tests.unit.notifier.rig import NEW, group_of, outcome

APPROVAL = {"type": "gated", "gate": "approval"}
ROLLOUT = kind_of("argoproj.io/v1alpha1", "Rollout")


def said(count=1, namespaces=1, **fields):
    return message(group_of(*(outcome(f"w{n}", namespace=f"ns{n % namespaces}", **fields) for n in range(count))))


def commands(each):
    return re.findall(r"(?m): tagwake (.*)", "\n".join(line for line in each.lines if not line.startswith("Why")))


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, [f"wait {NEW} -n ns0"]),
        ({"count": 9, "namespaces": 2}, [f"wait {NEW} -A"]),
        ({"kind": ROLLOUT}, [f"wait {NEW} -n ns0 --resource rollouts.argoproj.io"]),
        ({"type": "failed"}, ["explain deploy/w0 -n ns0", f"reject --image {R}@{D2} -n ns0"]),
        ({"type": "failed", "image": "bare:tag"}, ["explain deploy/w0 -n ns0"]),
        ({"type": "rolledback", "count": 9}, ["explain deploy/w0 -n ns0"]),
        (APPROVAL | {"count": 2, "namespaces": 2}, [f"approve deploy/w{n} -n ns{n} {D2}" for n in (0, 1)]),
        (APPROVAL | {"count": 9}, [f"approve --image {R}@{D2} -n ns0"]),
        ({"how": "edit", "image": "$(reboot)"}, ["history deploy/w0 -n ns0"]),
        ({"type": "frozen", "image": None, "count": 9}, ["history -n ns0"]),
    ],
)
def test_the_command_to_run_next(fields, expected):
    assert commands(said(**fields)) == expected


@pytest.mark.parametrize("size", [{}, {"count": 9}, {"count": 9, "namespaces": 3, "kind": ROLLOUT}])
@pytest.mark.parametrize("fields", [APPROVAL, *({"type": each} for each in OutcomeType)])
def test_every_message_has_a_command_that_parses(fields, size):
    found = commands(said(**fields, **size))
    assert found
    for name, *arguments in map(shlex.split, found):
        load_command(name).make_context(name, arguments)


def test_a_large_push_names_a_few_and_counts_the_rest():
    each = said(1000, 10, cluster="prod")
    assert each.title == "Updated: 1,000 workloads in cluster prod"
    assert each.lines[1].endswith("ns4/deploy/w4 and 995 more, in 10 namespaces")
    assert said(cluster="default").title == "Updated: deploy/w0"


def test_the_longest_names_still_fit_with_a_whole_command():
    long = {"namespace": "n" * 63, "image": f"{'h' * 200}.example/{'p' * 255}:{'t' * 128}@{D2}", "cause": "x " * 9999}
    each = message(group_of(*(outcome(f"{n}{'w' * 252}", **APPROVAL, **long) for n in range(3))))
    assert len("\n".join(each.lines)) <= MAX_BODY
    assert len(each.title) <= 150
    assert commands(each)[0].endswith(D2)


def test_a_name_that_is_not_valid_reaches_no_command():
    each = message(group_of(outcome("a; <!channel>", type="failed")))
    assert commands(each) == ["status -A"]
    assert "<" not in "".join((each.title, *each.lines))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<!channel> <@U1> <at>Bo</at>", "(!channel) ((at)U1) (at)Bo(/at)"),
        ("@everyone \uff20here", "(at)everyone (at)here"),
        ("[pay](https://a.example) www.a.example", "(pay)(https[:]//a[.]example) www[.]a[.]example"),
        ("*a* __b__ `c`\n# d ~~e~~ &lt;", "a b 'c' d e +lt;"),
        (f"web:v1.2.3@{D2} exited at 10:00:00, MY_VAR unset", f"web:v1.2.3@{D2} exited at 10:00:00, MY_VAR unset"),
    ],
)
def test_other_peoples_words_are_made_inert(text, expected):
    assert sanitize(text, 300) == expected


@given(st.lists(st.sampled_from([*"<>@[]()*_`~|&#:/.\\\n\u202e\u200b\uff1c a", "here", "://", "com"])).map("".join))
def test_no_text_keeps_a_mention_a_link_or_markup(text):
    assert not re.search(r"[<>@*`~|&#\\\n\u202e]|://|\]\(|\w\.com|\b_|_\b", sanitize(text, 300))


def test_the_manuals_samples_are_real():
    text = (ROOT / "docs/notifications.md").read_text().replace("ghcr.io/acme/web", R).replace("sha256:8168…", D2)
    cause = "its rollout failed: container web of pod web-6d4f9-x2x7k crash-loops (Error, exit code 1)"
    for fields in ({"type": "rolledback", "how": "way-back", "cause": cause}, APPROVAL):
        each = message(group_of(outcome(**fields)))
        assert "\n".join((each.title, *each.lines)) in text


@pytest.mark.parametrize(
    ("fields", "command"),
    [
        ({}, f"wait group/core -n ns0 {D2}"),
        (APPROVAL, f"approve group/core -n ns0 {D2}"),
        ({"type": "rolledback"}, "explain group/core -n ns0"),
        ({"type": "healthy"}, "history group/core -n ns0"),
        ({"group": "$(reboot)"}, "status -A"),
    ],
)
def test_a_groups_release_is_told_by_its_version_with_one_command(fields, command):
    told = said(3, **{"group": "core", "group_version": "b2b2b2b", "group_digest": D2} | fields)
    assert (commands(told), told.lines[0].partition(": ")[2]) == ([command], "b2b2b2b")
    name, *arguments = shlex.split(command)
    load_command(name).make_context(name, arguments)
