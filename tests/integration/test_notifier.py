"""The notifier as a process, and within `run`. Apprise's json:// is the chat service, as it can be on loopback."""

import json
import shlex
import sys

from tagwake.model.names import ROLLOUT, VERDICT_LABELS
from tagwake.topics.kafka.log import KafkaLog
from tagwake.topics.kafka.settings import KafkaSettings
from tagwake_cli.commands.services import RunFlags, wired
from tagwake_notifier.service import Notifier
from tests.support import D1, D2, R
from tests.unit.notifier.rig import SECRET, outcome, record
from tools.sandbox.inbox import Inbox
from tools.sandbox.objects import workload
from tools.sandbox.process import execute, free_port, until
from tools.sandbox.service import TAGWAKE, Service, client_session

TAG = f"{R}:prod"


async def start_notifier(sandbox, urls, *flags):
    service = Service(await client_session(sandbox))
    options = ("--listen", service.address, "--log-level", "debug", *flags)
    service.process = sandbox.spawn("notifier", TAGWAKE, "notifier", *options, env={"TAGWAKE_NOTIFY": urls})
    await service.ready()
    return service


async def test_run_tells_of_a_push_and_of_an_approval_whose_command_works(sandbox, cluster, ns, tagwake):
    events, chat = await Inbox.start(sandbox), await Inbox.start(sandbox)
    env = {"TAGWAKE_NOTIFY": events.url, "TAGWAKE_NOTIFY_TEAM_A": f"json://127.0.0.1:{chat.port}"}
    made = [workload(name, ns, f"web={TAG}", {"web": f"{TAG}@{D1}"}) for name in ("a", "b", "held", "other")]
    for each, rules in zip(made, ("notify: team-a",) * 2 + ("{notify: team-a, approval: required}",), strict=False):
        each["metadata"]["annotations"][ROLLOUT] = rules
    made = [await cluster.create(each) for each in made]
    run = await Service.start(sandbox, "run", cluster.write_kubeconfig(), "-n", ns, "--poll-interval", 0, env=env)
    await run.announce(TAG, D2)

    def told(kind):
        return sorted(
            each.json["data"]["workload"]["name"] for each in events.taken if each.json["type"].endswith(kind)
        )

    await until(lambda: (told("updated"), told("gated")) == (["a", "b", "other"], ["held"]), "the events")
    assert await run.process.terminate() == 0  # which ends the quiet spell
    messages = {each["title"]: each["message"] for each in await chat.has(2)}
    assert messages.keys() == {"Updated: 2 workloads", "Approval needed: deploy/held"}
    await tagwake(*shlex.split(messages["Approval needed: deploy/held"].rpartition(": tagwake ")[2]))
    assert (await cluster.get(made[2]))["metadata"]["labels"][VERDICT_LABELS + D2[7:47]].startswith("approved")


async def test_a_dry_run_has_no_notifier(cluster, clock, monkeypatch):
    monkeypatch.setenv("TAGWAKE_NOTIFY", f"http://127.0.0.1:{free_port()}")
    for dry_run in (True, False):
        async with wired(RunFlags(kubeconfig=str(cluster.write_kubeconfig()), dry_run=dry_run), clock) as services:
            assert any(isinstance(each, Notifier) for each in services) != dry_run


async def test_on_kafka_a_restart_resends_nothing_and_no_url_is_shown(sandbox, brokers, name):
    live, refusing, dead = await Inbox.start(sandbox), await Inbox.start(sandbox), free_port()
    refusing.answer(401)
    urls = [live.url, f"{refusing.url}/{SECRET}", f"json://me:{SECRET}@127.0.0.1:{live.port}/chat"]
    urls += [f"http://me:{SECRET}@127.0.0.1:{dead}/{SECRET}"]
    notifier = await start_notifier(sandbox, "\n".join(urls), "--brokers", brokers, "--cluster", name)
    log = await sandbox.enter_async_context(KafkaLog.connect(KafkaSettings(brokers=(brokers,), cluster=name)))
    first, later = [outcome(f"w{n}") for n in range(30)], outcome(type="healthy")
    await log.outcomes.append([record(each) for each in first])

    async def settled():
        waiting = await notifier.metric("tagwake_notify_backlog", target="TAGWAKE_NOTIFY[3]")
        is_heard = len(live.taken) == 31 or (len(live.taken), waiting) == (30, 30)
        return is_heard and await notifier.metric("tagwake_notify_failing") == 2

    await until(settled, "two targets to be served, and two to fail")
    metrics = await (await notifier.session.get(f"{notifier.url}/metrics")).text()
    assert await notifier.process.terminate() == 0
    assert SECRET not in metrics + notifier.process.output()

    await log.outcomes.append([record(later)])
    refusing.answer(None)
    notifier.process.start()
    await refusing.has(31)
    await live.has(32)
    assert await notifier.process.terminate() == 0
    assert sorted(each.json.get("id", "") for each in live.taken) == sorted(["", later.id, *(e.id for e in first)])


async def test_with_no_url_it_is_ready_and_says_so_once(sandbox):
    notifier = await start_notifier(sandbox, "", "--brokers", f"127.0.0.1:{free_port()}")
    assert notifier.process.output().count("TAGWAKE_NOTIFY is not set") == 1


async def test_the_test_flag_says_how_each_target_did_and_shows_no_url(sandbox):
    inbox, dead = await Inbox.start(sandbox), free_port()
    good = f"{inbox.url}/{SECRET} json://127.0.0.1:{inbox.port}/{SECRET}"
    bad = f"http://127.0.0.1:{dead}/{SECRET} json://127.0.0.1:{dead}/{SECRET} https://127.0.0.1:{inbox.port}/{SECRET}"
    bad += f" jsons://127.0.0.1:{inbox.port}/{SECRET}?verify=no"
    env = {"TAGWAKE_NOTIFY": good, "TAGWAKE_NOTIFY_OPS": bad}
    result = await execute(TAGWAKE, "notifier", "--test", "--log-level", "debug", env=env, check=False)
    assert (result.code, result.err) == (1, "")
    assert sorted(result.out.splitlines()) == [
        "TAGWAKE_NOTIFY[1]: sent a CloudEvent",
        "TAGWAKE_NOTIFY[2]: sent a message",
        "TAGWAKE_NOTIFY_OPS[1]: failed: cannot connect to it: Connection refused",
        "TAGWAKE_NOTIFY_OPS[2]: failed: cannot connect to it",
        "TAGWAKE_NOTIFY_OPS[3]: failed: it does not speak TLS",
        "TAGWAKE_NOTIFY_OPS[4]: failed: TLS failed; SSL_CERT_FILE names the CAs",
    ]
    assert all("nothing has changed" in json.dumps(each) for each in await inbox.has(2))


async def test_without_apprise_only_a_chat_target_is_refused(sandbox):
    inbox = await Inbox.start(sandbox)
    program = "import sys; sys.modules['apprise'] = None; from tagwake_cli.main import main; main()"
    command = (sys.executable, "-c", program, "notifier", "--test")
    await execute(*command, env={"TAGWAKE_NOTIFY": inbox.url})
    result = await execute(*command, env={"TAGWAKE_NOTIFY": f"{inbox.url} json://127.0.0.1/{SECRET}"}, check=False)
    line = "error: TAGWAKE_NOTIFY[2] is a chat or mail target, which needs Apprise: pip install 'tagwake[notify]'\n"
    assert (result.code, result.err) == (2, line)


async def test_the_test_flag_says_when_a_target_is_only_for_some_workloads(sandbox):
    inbox = await Inbox.start(sandbox)
    result = await execute(TAGWAKE, "notifier", "--test", env={"TAGWAKE_NOTIFY_URL": inbox.url})
    assert result.out == "TAGWAKE_NOTIFY_URL[1]: sent a CloudEvent; it hears only of workloads with notify: url\n"


async def test_a_target_that_cannot_work_stops_no_rollout(cluster, ns, start, rolled, monkeypatch):
    monkeypatch.setenv("TAGWAKE_NOTIFY", "not-a-url")
    app, web = await start(), await cluster.create(workload("web", ns, f"web={R}:prod"))
    await rolled(web, await app.announce(f"{R}:prod", D1))
