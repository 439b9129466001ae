"""No commit is doubled or lost, whoever is killed, quicker or away."""

import asyncio
import base64
import json
import os
import random
from pathlib import Path

import psutil
import pytest
from aiohttp import web as http

from tests.integration.gitops.support import GIT, manifest, rejects, says
from tests.integration.rollouts.commands import digest_of
from tools.sandbox.checkout import Checkout
from tools.sandbox.process import execute, free_port, until
from tools.sandbox.programs import program
from tools.sandbox.proxy import Proxy
from tools.sandbox.service import Service

pytestmark = pytest.mark.gitops
NAMES = ("web", "mail", "search")
HINT = "git: {repository: ops, path: apps/web}"


async def test_kills_and_races_make_no_double_or_lost_commit(local, sandbox, cluster, ns, brokers, gitea, monkeypatch):
    seeded, person = random.Random(10), await Checkout.of(sandbox, await gitea.create(ns), gitea.token)
    local.git, members = await Checkout.of(sandbox, person.url, gitea.token), [local.member(each) for each in NAMES]
    local.configure()
    web = members[0]
    await local.git.commit({f"apps/web/{each}.yaml": manifest(each, web.good, f"{GIT}\n{HINT}") for each in NAMES})
    await local.apply()
    log, env = (
        ("--brokers", brokers, "--cluster", ns),
        {"TAGWAKE_GIT_TOKEN_OPS": gitea.token, "TMPDIR": str(sandbox.subfolder("tmp"))},
    )
    local.app = await local._start(*log)
    committers = [
        await Service.start(sandbox, "committer", cluster.kubeconfig, *log, "--git-config", local.config, env=env)
        for _ in range(2)
    ]

    async def race():
        for number in range(1000):
            await person.commit({f"notes/{number}": ""})
            await asyncio.sleep(seeded.uniform(0, 0.6))

    racing, pushed, commands = asyncio.create_task(race()), [], set()
    for turn in range(10):
        if turn == 3:  # until now, two have raced each other too
            committers.pop().process.kill()
        pushed.append(image := await web.push())
        child = psutil.Process(committers[0].process.child.pid)
        await until(child.children, "it to run git", every=0.002)
        deadline = asyncio.get_running_loop().time() + seeded.uniform(0, 0.7)
        while asyncio.get_running_loop().time() < deadline:
            commands |= commands_of(child)
            await asyncio.sleep(0.005)
        committers[0].process.kill()
        committers[0].process.start()
        await committers[0].ready()
        await local.has(image, "apps/web/search.yaml")
        await local.apply()
        for each in members:
            await each.proven(image)
    assert not racing.done()
    racing.cancel()
    await asyncio.wait([racing])
    assert await local.git.subjects() == [f"Release web:prod@{digest_of(each)[7:19]} to 3 workloads" for each in pushed]
    notes = sorted(int(each.name) for each in (local.git.folder / "notes").iterdir())
    assert notes == list(range(len(notes)))

    everything = " ".join([*commands, committers[0].process.output(), await local.git.git("log", "--patch")])
    assert "push" in " ".join(commands)
    assert gitea.token not in everything
    assert base64.b64encode(f"x-access-token:{gitea.token}".encode()).decode() not in everything
    assert len(os.listdir(env["TMPDIR"])) == 1  # noqa: PTH208 (what the killed ones left is gone)


def commands_of(process):
    found = set()
    for each in process.children(recursive=True):
        try:
            found.add(" ".join(each.cmdline()))
        except psutil.Error:
            continue
    return found


async def test_a_revert_sticks_though_the_release_never_ran_and_the_log_is_lost(local):
    (web,) = await local.running()
    await local.has(image := await web.push())
    await local.stop()
    await local.git.revert()
    await local.start()
    await web.announce()
    await rejects(web, image)
    assert len(await local.git.subjects()) == 1


async def test_a_rejection_takes_a_release_out_of_git_before_it_runs(local, tagwake):
    (web,) = await local.running()
    await local.has(image := await web.push())
    await says(web, "committed")
    await tagwake("reject", "deploy/web", digest_of(image))
    await local.has(web.good)
    await tagwake("approve", "deploy/web", digest_of(image))
    await local.has(image)


async def test_reject_and_pause_name_a_release_that_is_on_its_way(local, tagwake):
    (web,) = await local.running()
    await local.has(first := await web.push())
    await local.apply()
    await web.proven(first)
    await local.has(second := await web.push())
    for verb in ("reject", "pause"):
        assert f"{second} is on its way through Git" in (await tagwake(verb, "deploy/web")).err


async def test_a_way_back_shares_no_commit_with_a_release(local, tagwake, tmp_path):
    web, mail = await local.running(names=("web", "mail"))
    await local.has(first := await web.push())
    await local.apply()
    await web.proven(first)
    bare = Path(local.git.url.removeprefix("file://")).rename(tmp_path / "away")
    await says(mail, "failing", image := await mail.push())
    await tagwake("reject", "deploy/web")
    await says(web, "exposed")
    bare.rename(local.git.url.removeprefix("file://"))
    await local.has(image, "apps/web/mail.yaml")
    assert [each.split()[0] for each in await local.git.subjects()] == ["Release", "Take", "Release"]


async def test_a_charts_release_may_be_named(local):
    web = local.member()
    rules = f"{GIT}\ngit: {{repository: ops, path: apps/chart}}"
    files = {"Chart.yaml": "apiVersion: v2\nname: a\nversion: 1.0.0\n", "values.yaml": f"image: {web.good}\n"}
    files["templates/web.yaml"] = manifest("'{{ .Release.Name }}'", "{{ .Values.image }}")
    await local.git.commit({f"apps/chart/{path}": text for path, text in files.items()})
    await local.start()
    await local.cluster.kubectl("apply", "-n", local.namespace, "-f", "-", stdin=manifest("web", web.good, rules))
    await says(web, "broken", "if its release is not chart")
    named = manifest("web", web.good, rules.replace("}", ", release: web}"))
    await local.cluster.kubectl("apply", "-n", local.namespace, "-f", "-", stdin=named)
    await local.has(await web.push(), "apps/chart/values.yaml")


async def test_a_pin_that_is_never_applied_does_not_hold_the_next(local):
    web = local.member()
    text = manifest("web", web.tag, f"{GIT}\ngit: {{repository: ops, path: apps/web}}")
    await local.git.commit({"apps/web/web.yaml": text.replace("spec:\n  selector", "spec:\n  replicas: 0\n  selector")})
    await local.apply()
    await local.start()
    for _ in range(2):
        await local.has(await web.push())


async def test_a_repository_that_hangs_or_is_gone_delays_nothing_else(local, sandbox, gitea, ns, monkeypatch, tagwake):
    relay, far = await Proxy.start(sandbox, gitea.url), await Checkout.of(sandbox, await gitea.create(ns), gitea.token)
    monkeypatch.setenv("TAGWAKE_GIT_TOKEN_FAR", gitea.token)
    both = json.loads(local.config.read_text())
    both["far"] = {"url": far.url.replace(gitea.url, relay.url), "paths": {ns: "."}}
    local.config.write_text(json.dumps(both))
    slow = local.member("slow")
    await far.commit({"slow.yaml": (text := manifest("slow", slow.good, f"{GIT}\ngit: {{repository: far, path: .}}"))})
    await local.cluster.kubectl("apply", "-n", ns, "-f", "-", stdin=text)
    (web,) = await local.running()
    plain = await local.healthy("plain")
    await slow.announce()
    await says(slow, "current")

    is_back = asyncio.Event()

    async def hang(request):
        await is_back.wait()
        return http.Response(status=503, text=f"down; you sent {request.headers['Authorization']}")

    relay.intercept = hang
    held = await slow.push()
    await local.has(await web.push())
    await plain.gets(await plain.push())
    is_back.set()
    reason = await says(slow, "failing", "you sent")  # git shows that text only for a fetch's first request
    assert ("you sent Basic ..." in reason, "503" in reason, held in reason) == (True, True, True)

    await tagwake("freeze", "-n", ns)
    await says(slow, "gated", "frozen")
    relay.intercept = None

    async def is_well():
        return await local.app.metric("tagwake_git_failing") == 0

    await until(is_well, "the repository to answer")
    assert await far.subjects() == []
    await tagwake("unfreeze", "-n", ns)
    await until(far.subjects, "the commit", every=0.2)


async def test_ssh_needs_the_hosts_key_and_commits_are_signed(local, sandbox, tmp_path):
    keys, port = {each: tmp_path / each for each in ("host", "other", "own")}, free_port()
    for key in keys.values():
        await execute(await program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key)
    public = {name: key.with_suffix(".pub").read_text() for name, key in keys.items()}
    settings = {"HostKey": keys["host"], "AuthorizedKeysFile": keys["own"].with_suffix(".pub"), "StrictModes": "no"}
    settings |= {"ListenAddress": f"127.0.0.1:{port}", "PidFile": "none", "UseDNS": "no"}
    options = (f"-o{name}={value}" for name, value in settings.items())
    # The sandbox's own account has no shell, so the server is shown one that has.
    (tmp_path / "passwd").write_text(f"git:x:{os.getuid()}:{os.getgid()}::/:/bin/sh\n")
    shown = 'mount --bind "$0" /etc/passwd && exec unshare --map-user=65534 --map-group=65534 "$@"'
    apart = ("unshare", "--map-root-user", "--mount", "sh", "-c", shown, tmp_path / "passwd")
    server = sandbox.spawn("sshd", *apart, await program("sshd"), "-D", "-e", "-f", os.devnull, *options)
    await server.wait_for(lambda: "listening" in server.output())
    hosts, saved = tmp_path / "known hosts", tmp_path / "saved on windows"
    hosts.write_text(f"[127.0.0.1]:{port} {public['other']}")
    saved.write_bytes(keys["own"].read_bytes().strip().replace(b"\n", b"\r\n"))
    url = local.git.url.replace("file://", f"ssh://git@127.0.0.1:{port}")
    local.configure(
        url=url, sshKey=str(saved), knownHosts=str(hosts), signingKey=str(saved), author="Bot <bot@localhost>"
    )

    (web,) = await local.running()
    image = await web.push()
    await says(web, "failing", "HOST IDENTIFICATION HAS CHANGED")
    hosts.write_text(f"[127.0.0.1]:{port} {public['host']}")
    await local.has(image)
    (tmp_path / "signers").write_text(f"bot@localhost {public['own']}")
    checked = await local.git.git(
        "-c", f"gpg.ssh.allowedSignersFile={tmp_path / 'signers'}", "log", "-1", "--format=%G? %an"
    )
    assert checked == "G Bot\n"


async def test_a_namespace_changes_only_its_own_paths(local, ns):
    local.configure(paths={ns: ["other:apps", "apps/$namespace"], "*": ["apps"]})
    (web,) = await local.running()
    await web.push()
    await says(web, "broken", f"is outside apps/{ns}")
    assert await local.git.subjects() == []


async def test_a_group_that_differs_in_write_is_broken(local):
    (web,) = await local.running(f"{GIT}\ngroup: core")
    await local.create("other", "group: core")
    await says(web, "broken", "must agree on write")
