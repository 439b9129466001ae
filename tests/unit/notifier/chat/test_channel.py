"""Messages through the real Apprise, to receivers on loopback."""

import asyncio
import contextlib
import json
import re
import socket
import ssl

import pytest
import trustme
from aiohttp import web
from apprise.plugins import N_MGR

from tagwake_notifier.chat.grouping import QUIET_SECONDS
from tests.unit.notifier.rig import NEW, OLD, SECRET, metric, outcome
from tools.sandbox.inbox import Inbox
from tools.sandbox.process import until
from tools.sandbox.proxy import Proxy

SLACK, DISCORD = f"slack://T0/B0/{SECRET}", f"discord://1/{SECRET}"
HOSTILE = "<!channel> <@U1> @everyone @here <@12> <at>Bo</at> [pay](https://a.example) ``` *now*"


@pytest.fixture(autouse=True)
def _only_loopback(monkeypatch, inbox):
    look_up = socket.getaddrinfo

    def guarded(host, *rest, **options):
        assert host == "127.0.0.1"
        return look_up(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    monkeypatch.setattr(N_MGR["slack"], "webhook_url", inbox.url)
    monkeypatch.setattr(N_MGR["discord"], "notify_url", inbox.url)


async def hostile_payload(rig, inbox, url):
    async with await rig.notifier(url):
        await rig.write(outcome(cause=HOSTILE))
        await rig.pass_time_until(lambda: inbox.taken)
    (post,) = inbox.taken
    # The card's schema is named, and never fetched.
    text = json.dumps(post.json).replace("http://adaptivecards.io/schemas/adaptive-card.json", "")
    assert not re.search(r"[<>]|@(?!sha256:)|://|\]\(|icon|avatar|mention|entities", text)
    return post


def titles(inbox):
    return [each.json["content"].splitlines()[0] for each in inbox.taken]


@pytest.mark.parametrize("url", [SLACK, f"{SLACK}?format=markdown&blocks=no"])
async def test_slack_gets_plain_text(rig, inbox, url):
    post = await hostile_payload(rig, inbox, url)
    (header,), (section, _) = post.json["blocks"], post.json["attachments"][0]["blocks"]
    assert post.json["text"] == "Updated: deploy/web"  # a phone's preview
    assert (post.path, header["text"]["text"]) == (f"/T0/B0/{SECRET}", "Updated: deploy/web")
    assert section["text"]["type"] == "plain_text"
    assert section["text"]["text"].endswith(f"\nFollow it: tagwake wait {NEW} -n shop")


@pytest.mark.parametrize("url", [DISCORD, f"{DISCORD}?format=markdown"])
async def test_discord_gets_one_code_block(rig, inbox, url):
    title, block, after = (await hostile_payload(rig, inbox, url)).json["content"].split("```")
    assert (title.strip(), after) == ("Updated: deploy/web", "")
    assert block.endswith(f"\nFollow it: tagwake wait {NEW} -n shop\n")


async def test_teams_gets_a_card_with_escaped_markdown_over_tls(rig, sandbox, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    inbox = await Inbox.start(sandbox, context)
    post = await hostile_payload(rig, inbox, f"workflows://127.0.0.1:{inbox.port}/flow/{SECRET}")
    title, body = (each["text"] for each in post.json["attachments"][0]["content"]["body"])
    assert title == "Updated: deploy/web"
    assert not re.search(r"(?<!\\)[.\[\]_*]", body)
    assert body.replace("\\", "").endswith(f"\n\nFollow it: tagwake wait {NEW} -n shop")


async def test_a_slow_push_to_a_thousand_workloads_is_one_message_and_is_committed_only_after_it(rig, inbox):
    async with await rig.notifier(DISCORD):
        for step in range(20):
            await rig.write(*(outcome(f"w{step}-{n}", kind) for n in range(50) for kind in ("updated", "healthy")))
            await until(lambda: metric("notify_backlog") == rig.journal.end, "them to be read")
            rig.clock.skip(QUIET_SECONDS - 1)
        assert (inbox.attempts, *rig.journal.committed.values()) == ([], 0)
        await rig.pass_time_until(rig.is_committed)
    assert titles(inbox) == ["Updated: 1,000 workloads"]


async def test_a_failure_repeats_no_delivered_message_and_splits_no_push_that_came_meanwhile(rig, inbox):
    async def refuse(post):
        return web.Response(status=503, headers={"Retry-After": "90"}) if len(inbox.attempts) == 2 else None

    inbox.refuse = refuse
    push = [outcome(f"w{n}", image=OLD) for n in range(500)]
    async with await rig.notifier(DISCORD):
        await rig.write(outcome(), outcome(type="failed"))
        await until(lambda: metric("notify_backlog") == 2, "them to be read")
        rig.clock.skip(QUIET_SECONDS - 1)
        await rig.write(push[0])
        await until(lambda: metric("notify_backlog") == 3, "it to be read")
        rig.clock.skip(1)
        await until(lambda: metric("notify_failing"), "the second message to fail")
        await rig.write(*push[1:])
        await rig.pass_time_until(lambda: len(inbox.taken) == 2)
        assert rig.clock.monotonic() >= QUIET_SECONDS + 90
        await rig.pass_time_until(rig.is_committed)
    assert titles(inbox) == ["Updated: deploy/web", "Rollout failed: deploy/web", "Updated: 500 workloads"]


async def test_stopping_sends_what_waits_and_the_next_start_does_not_repeat_it(rig, inbox):
    for name in ("web", "api"):
        async with await rig.notifier(DISCORD):
            await rig.write(outcome(name))
            await until(lambda: metric("notify_backlog") == 1, "it to be read")
    assert titles(inbox) == ["Updated: deploy/web", "Updated: deploy/api"]


async def test_a_hanging_service_delays_no_other_and_its_late_answer_is_not_sent_again(rig, inbox):
    answer = asyncio.Event()

    async def hang(post):
        if post.path.startswith("/T0"):
            await answer.wait()

    inbox.refuse = hang
    async with await rig.notifier(f"{SLACK}?rto=100 {DISCORD}"):
        await rig.write(outcome())
        await rig.pass_time_until(lambda: inbox.taken and metric("notify_failing"))
        answer.set()
        await rig.pass_time_until(rig.is_committed)
    assert sorted(each.path[:3] for each in inbox.attempts) == ["/1/", "/T0"]


@pytest.mark.parametrize("scheme", ["http", "json"])
async def test_both_kinds_of_target_go_through_the_proxy(rig, inbox, monkeypatch, scheme):
    monkeypatch.setenv("HTTP_PROXY", inbox.url)
    async with await rig.notifier(f"{scheme}://127.0.0.1:{inbox.port}/direct {scheme}://behind.invalid/proxied"):
        await rig.write(outcome())
        await rig.pass_time_until(rig.is_committed)
    assert {each.path for each in inbox.taken} == {"/direct", "http://behind.invalid/proxied"}


@pytest.mark.parametrize("base", ["discord.com/api", "ptb.discord.com/api", "canary.discordapp.com/api/v10"])
async def test_each_form_of_discords_url_reaches_its_thread(rig, inbox, base):
    post = await hostile_payload(rig, inbox, f"https://{base}/webhooks/1/{SECRET}?wait=true&thread_id=42")
    assert (post.path, post.json["content"].count("```")) == (f"/1/{SECRET}?thread_id=42", 2)


async def test_only_the_start_of_an_endless_answer_is_read(rig, sandbox, monkeypatch):
    sent = []

    async def endless(request):
        await (response := web.StreamResponse()).prepare(request)
        with contextlib.suppress(ConnectionError):
            for _ in range(300):
                sent.append(await response.write(bytes(2**20)))
        return response

    server = await Proxy.start(sandbox, upstream="")
    server.intercept = endless
    monkeypatch.setattr(N_MGR["discord"], "notify_url", server.url)
    async with await rig.notifier(DISCORD):
        await rig.write(outcome())
        await until(lambda: metric("notify_backlog"), "it to be read")
        rig.clock.skip(QUIET_SECONDS)
        await rig.committed()
    assert 0 < len(sent) < 30  # the kernel's buffers take a few
