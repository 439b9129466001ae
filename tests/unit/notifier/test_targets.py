import re

import pytest
from structlog.testing import capture_logs

from tagwake.errors import BadInput
from tagwake_cli.main import COMMANDS, load_command
from tagwake_notifier.service import outlets_for
from tagwake_notifier.targets import read_targets
from tests.unit.notifier.rig import SECRET, metric
from tools.sandbox.clock import MovableClock

A, B = "https://127.0.0.1/a?x=1,2", "mailto://127.0.0.1?to=a@localhost,b@localhost"


@pytest.mark.parametrize(
    "text",
    [
        f"{A} {B}",
        f"{A}\r\n\t{B}\n",
        f"{A},{B}",
        f"{A};{B}",
        f"{A}, {B},",
        f"\"{A}\",'{B}'",
        f"# ours\n{A}\n{B}\n{A}",
    ],
)
def test_urls_are_read_as_people_paste_them(text):
    targets = read_targets({"TAGWAKE_NOTIFY": text, "TAGWAKE_NOTIFIER_PORT": "tcp://x", "TAGWAKE_NOTIFY_X": " \n"})
    assert [(each.url, each.place) for each in targets] == [(A, "TAGWAKE_NOTIFY[1]"), (B, "TAGWAKE_NOTIFY[2]")]
    assert "127" not in repr(targets)


def test_a_byte_order_mark_is_named():
    (target,) = read_targets({"TAGWAKE_NOTIFY": f"\ufeff{A}"})
    assert re.match(r"TAGWAKE_NOTIFY\[1\] .* byte order mark", target.problem)


def test_a_consumers_name_never_changes_since_it_holds_the_position():
    assert read_targets({"TAGWAKE_NOTIFY_ANY": A})[0].consumer == "notify-2d8bc13f25e3"


@pytest.mark.parametrize(
    "url",
    [
        f"https://hooks.slack.com/services/T0/B0/{SECRET}",
        f"https://discord.com/api/webhooks/1/{SECRET}",
        f"https://prod-1.westus.logic.azure.com:443/workflows/a1/triggers/manual/paths/invoke?sig={SECRET}",
        *(
            f"https://{host}:443/workflows/a1/triggers/manual/paths/invoke?sig={SECRET}"
            for host in (
                *("prod-1.usgovtexas.logic.azure.us", "prod-1.chinanorth.logic.azure.cn"),
                *("a.b.environment.api.gov.powerplatform.microsoft.us", "a.b.environment.api.appsplatform.us"),
                "a.b.environment.api.powerplatform.partner.microsoftonline.cn",
            )
        ),
        "https://a.b.environment.api.powerplatform.com:443/powerautomate/automations/direct/workflows/a1/triggers/manual"
        f"/paths/invoke?api-version=1&sig={SECRET}",
    ],
)
async def test_a_chat_services_own_url_is_taken_as_chat(url):
    (outlet,) = await outlets_for(read_targets({"TAGWAKE_NOTIFY": url}), (), MovableClock())  # which sends nothing
    assert outlet.target.is_chat


@pytest.mark.parametrize(
    "url",
    [
        SECRET,
        f"slak://{SECRET}",
        f"slack://{SECRET}",
        f"https://hooks.slack.com/{SECRET}",
        f"http://me:{SECRET}/x@127.0.0.1",
        f"http://[{SECRET}",
        f"https:///{SECRET}",
        f"http://127.0.0.1/\udcff{SECRET}",
    ],
)
async def test_a_bad_url_is_named_by_its_place_alone(url, caplog):
    caplog.set_level(1)
    with pytest.raises(BadInput, match=r"^TAGWAKE_NOTIFY_OPS\[2\] ") as caught:
        await outlets_for(read_targets({"TAGWAKE_NOTIFY_OPS": f"{A} {url}"}), (), MovableClock())
    assert SECRET not in f"{caught.value}{caplog.text}"


async def test_beside_other_services_a_bad_target_is_reported_and_left_out():
    retired, cut = f"https://acme.webhook.office.com/webhookb2/{SECRET}", f"https://127.0.0.1/one {SECRET}"
    targets = read_targets({"TAGWAKE_NOTIFY_BAD": f"{retired}\n{cut}\n{A}"})
    with capture_logs() as lines:
        (outlet,) = await outlets_for(targets, (), MovableClock(), is_alone=False)
    assert (outlet.target.url, len(lines), SECRET in str(lines)) == (A, 3, False)
    assert "Workflows" in lines[0]["cause"]
    assert metric("notify_failing", "TAGWAKE_NOTIFY_BAD[1]") == 1


def test_a_comment_after_a_url_leaves_it_in_use():
    (target,) = read_targets({"TAGWAKE_NOTIFY": f"{A}  # the team's own"})
    assert (target.url, target.problem) == (A, None)


def test_no_flags_variable_could_be_taken_for_urls():
    variables = [str(each.envvar) for name in COMMANDS for each in load_command(name).params]
    assert "TAGWAKE_CHAT_TYPES" in variables
    assert [each for each in variables if each.startswith("TAGWAKE_NOTIFY")] == []
