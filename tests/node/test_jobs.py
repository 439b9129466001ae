"""A migration and a smoke test, as real programs on a real node."""

import pytest

from tests.node.rollout import PATIENCE, ROLLOUT, image_of, rejections, stamp_of
from tools.sandbox.node.images import Release
from tools.sandbox.objects import pod_spec, suspended_cron_job, workload
from tools.sandbox.process import until

pytestmark = [pytest.mark.node, pytest.mark.timeout(1800, func_only=True)]

RULES = "onFailure: rollback\nsoak: 2s\nbefore: cronjob/migrate\nverify: cronjob/smoke"
# One image has the service and its migration.
SCRIPT = '[ "$ROLE" = migrate ] && exit {migration}; trap exit TERM; sleep 3600 & wait'


async def test_a_migration_runs_first_and_a_failed_job_holds_a_release_or_takes_it_back(node):
    cluster, tag = node.cluster, f"{node.registry.host}/cases/migrated:prod"

    def push(migration=0):
        return node.registry.push_release("cases/migrated", "prod", Release(SCRIPT.format(migration=migration)))

    async def becomes(condition, what):
        async def check():
            return condition(await cluster.get(api))

        await until(check, f"the workload to {what}", PATIENCE, every=0.3)

    def is_proven_on(image):
        return lambda live: (image_of(live), stamp_of(live).get("standing")) == (image, "proven")

    async def migrations():
        listed = await cluster.request("GET", "/api/v1/namespaces/cases/pods?labelSelector=app=migrate")
        return sorted((each["spec"]["containers"][0]["image"], each["status"]["phase"]) for each in listed["items"])

    first = await push()
    passes, fails = [await node.registry.push_release("cases/smoke", f"{n}", Release(f"exit {n}")) for n in (0, 1)]
    api = workload("migrated", "cases", "app", {"app": first}, annotations={ROLLOUT: RULES})
    migrate, smoke = suspended_cron_job("migrate", "cases", tag, "*"), suspended_cron_job("smoke", "cases", passes)
    pod_spec(migrate)["containers"][0]["env"] = [{"name": "ROLE", "value": "migrate"}]
    for each in (migrate, smoke, api):
        pod_spec(each)["hostNetwork"] = True
        await cluster.create(each)
    await becomes(is_proven_on(first), "have its first release proven")

    second = await push()
    await becomes(lambda live: image_of(live) == second, "get the second release")
    assert await migrations() == [(second, "Succeeded")]
    await becomes(is_proven_on(second), "have the second release proven")

    third = await push(migration=3)
    await becomes(rejections, "reject the release whose migration failed")
    assert image_of(await cluster.get(api)) == second

    pod_spec(smoke)["containers"][0]["image"] = fails
    await cluster.patch(smoke, {"spec": smoke["spec"]})
    fourth = await push()
    await becomes(lambda live: len(rejections(live)) == 2, "reject the release whose smoke test failed")
    await becomes(is_proven_on(second), "be back on the second release")
    assert await migrations() == sorted([(second, "Succeeded"), (third, "Failed"), (fourth, "Succeeded")])
