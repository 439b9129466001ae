"""History and notifications through SIGKILL of `tagwake run --data-dir`. KILL_SEED picks other moments."""

import contextlib
import os
import random
import sqlite3

import pytest

from tests.integration.journals import Received
from tests.integration.test_outcomes_survive import BARRIER_TAG, TAG, WORKLOADS, Rollouts, update, updates
from tools.sandbox.objects import workload
from tools.sandbox.process import until
from tools.sandbox.service import Service


def is_all_committed(folder):
    with contextlib.closing(sqlite3.connect(f"file:{folder}/tagwake.db?mode=ro", uri=True)) as db:
        return db.execute("SELECT offset > (SELECT max(offset) FROM outcomes) FROM consumers").fetchall() == [(1,)]


@pytest.mark.chaos
async def test_each_update_is_in_history_once_and_received_at_least_once(sandbox, cluster, api, ns, tagwake, tmp_path):
    received, seed = await Received.start(sandbox), int(os.environ.get("KILL_SEED", 1))
    chance, rollouts, names = random.Random(seed), Rollouts(api, received), [f"web-{n}" for n in range(WORKLOADS)]
    for name, tag in (dict.fromkeys(names, TAG) | {"barrier": BARRIER_TAG}).items():
        await cluster.create(workload(name, ns, f"web={tag}", {"web": rollouts.images[tag]}))
    config = cluster.write_kubeconfig(url=api.url, namespace=ns)
    flags = ("--namespace", ns, "--poll-interval", 0, "--data-dir", tmp_path / "data")
    rollouts.indexer = run = await Service.start(sandbox, "run", config, *flags, env={"TAGWAKE_NOTIFY": received.url})
    await rollouts.settle()

    patched, heard = rollouts.patched(), len(received)
    await rollouts.push(TAG, names)
    for at in (chance.randint(1, 120), chance.randint(160, 280)):
        await rollouts.kill(run, lambda: rollouts.patched() - patched, at)
    await rollouts.kill(run, lambda: len(received) - heard, chance.randint(300, 400))
    await run.ready()
    await rollouts.settle()

    history = await tagwake("history", "--server", run.url, "--limit", 10_000, "-o", "json")
    assert updates(history) == rollouts.expected, f"seed {seed}"
    assert {each["id"] for each in history} == {each["id"] for each in received}

    await until(lambda: is_all_committed(tmp_path / "data"), "the notifier to have finished", every=0.2)
    heard = len(received)
    print(f"seed {seed}: kills {rollouts.kills}, {len(history)} outcomes, {heard} deliveries")
    run.process.kill()
    run.process.start()
    await run.ready()
    await rollouts.settle()
    assert await run.process.terminate() == 0
    assert [update(each)[0] for each in received[heard:]] == ["barrier"]
    assert "Traceback" not in run.process.output()
