"""Releases that are ready and answer 500, judged by a real Prometheus and the real Job controller."""

import pytest

from tests.integration.rollouts.commands import digest_of
from tests.integration.rollouts.support import ROLLS_BACK, on_both_logs
from tools.sandbox.kubelet import Behaviour
from tools.sandbox.objects import digest, suspended_cron_job
from tools.sandbox.prometheus import Prometheus
from tools.sandbox.proxy import Proxy

pytestmark = pytest.mark.pipeline


@pytest.fixture(scope="module")
async def prometheus(servers, kubelet):
    return await Prometheus.start(servers, kubelet)


async def push_erroring(web, prometheus):
    image = f"{web.tag}@{digest((web.tag, len(prometheus.erroring)))}"
    prometheus.erroring.add(digest_of(image))
    web.newest = image
    await web.gets(await web.announce())
    return image


@on_both_logs
async def test_a_release_that_answers_500_is_taken_back_by_a_query_an_alert_and_a_job(
    fleet, prometheus, cluster, kubelet, ns
):
    await cluster.create(suspended_cron_job("smoke", ns, smoke := f"127.0.0.1:1/{ns}/smoke:1"))
    causes = {
        "error-rate": "the check error-rate fails: it is 1, and must be below 0.01",
        "alerts": "the check alerts fails: Prometheus fires HighErrorRate",
        "cronjob/smoke": "the check cronjob/smoke fails: the Job smoke-",
    }
    webs = {
        check: await fleet.follower(check.replace("/", "-"), f"{ROLLS_BACK}\nsoak: 3s\nverify: {check}")
        for check in causes
    }
    await fleet.start(*prometheus.flags)
    good = {check: await web.push() for check, web in webs.items()}
    for check, web in webs.items():
        await web.proven(good[check])
    kubelet.behave(smoke, Behaviour.CRASH_LOOPING)
    bad = {check: await push_erroring(web, prometheus) for check, web in webs.items()}
    for check, web in webs.items():
        await web.proven(good[check])
        assert await web.rejected() == {bad[check].partition("@sha256:")[2][:40]}
        assert causes[check] in (await web.told("RolledBack"))[0]


@on_both_logs
async def test_with_prometheus_down_it_is_neither_proven_nor_rolled_back(fleet, prometheus, sandbox, tagwake):
    relay = await Proxy.start(sandbox, prometheus.url)
    web = await fleet.follower("web", f"{ROLLS_BACK}\nsoak: 1s\ndeadline: 4s\nverify: [error-rate, alerts]")
    await fleet.start("--prometheus", relay.url, "--checks", prometheus.checks)
    await web.proven(good := await web.push())

    relay._upstream = "http://127.0.0.1:1"
    bad = await push_erroring(web, prometheus)
    await web.becomes("soaking", bad, "is inconclusive: Prometheus does not answer")
    await web.becomes("failed", bad, "has had no verdict by the deadline")
    explained = (await tagwake("explain", web.target)).out
    assert "Check:     error-rate: inconclusive: no answer, no answer" in explained
    assert (await web.image(), (await web.stamp())["web"]["healthy"], await web.rejected()) == (bad, good, set())
    relay._upstream = prometheus.url
    await web.gets(good)


async def test_a_check_that_was_failing_before_the_release_rolls_nothing_back(fleet, prometheus):
    web = await fleet.follower("web", f"{ROLLS_BACK}\nsoak: 1s\nverify: [error-rate, alerts]")
    await fleet.start(*prometheus.flags)
    await web.proven(good := await web.push())
    prometheus.erroring.add(digest_of(good))

    async def is_firing():
        query = {"query": f'ALERTS{{namespace="{web.namespace}"}} offset 2s'}
        async with fleet.app.session.get(f"{prometheus.url}/api/v1/query", params=query) as response:
            return (await response.json())["data"]["result"]

    await web.until(is_firing, "have had an alert for a while")
    bad = await push_erroring(web, prometheus)
    health = await web.becomes("failed", bad, "as it did before this release")
    assert not health["blames_image"]
    prometheus.erroring.discard(digest_of(bad))
    await web.proven(bad)


@pytest.mark.parametrize(
    ("check", "has_prometheus", "cause"),
    [
        ("alerts", False, "tagwake has no --prometheus URL"),
        ("eror-rate", True, "has no check of that name; it has error-rate"),
        ("cronjob/smoke", False, "there is no CronJob smoke in this namespace"),
    ],
)
async def test_a_check_that_cannot_run_holds_the_release(fleet, prometheus, check, has_prometheus, cause):
    web = await fleet.follower("web", "onFailure: stay")
    await fleet.start(*(prometheus.flags if has_prometheus else ()))
    await web.proven(await web.push())
    await web.set_rules(f"verify: {check}")
    await web.shows(state="current")
    await fleet.app.settled()
    await fleet.holds(web, await web.push(), "verify", saying=cause)
