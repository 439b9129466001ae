"""Stages of `api`, `worker` and a migration, which follow `main` in a real registry."""

import hashlib
import json

from tests.integration.rollouts.support import ROLLOUT, Follower
from tools.sandbox.objects import suspended_cron_job, workload
from tools.sandbox.registry import digest_of

RULES = "group: core\nbefore: cronjob/migrate\nonFailure: rollback\nsoak: 0"
MEMBERS = ("api", "worker")


def commit(number):
    return hashlib.sha1(str(number).encode()).hexdigest()


class Pipeline:
    """`stages` has each namespace's members, by name."""

    def __init__(self, shop, registry):
        self.shop, self.cluster, self.registry, self.stages = shop, shop.cluster, registry, {}
        self.images = {}  # by name and the commit's number

    def tag(self, name):
        return f"{self.registry.host}/{self.shop.namespace}/{name}:main"

    async def add_stage(self, namespace, more_rules="", members=MEMBERS):
        await self.cluster.create(suspended_cron_job("migrate", namespace, self.tag("migrate"), "*"))
        stage = self.stages[namespace] = {}
        for name in members:
            made = stage[name] = Follower(self.shop, name, None, "Deployment", {})
            made.namespace, made.tag = namespace, self.tag(name)
            made.manifest = workload(
                name, namespace, "*", {"web": made.tag}, annotations={ROLLOUT: f"{RULES}\n{more_rules}"}
            )
            await self.cluster.create(made.manifest)
        return stage

    async def push(self, number, names=(*MEMBERS, "migrate"), **behaviours):
        for name in names:
            path = f"{self.shop.namespace}/{name}"
            manifest = await self.registry.build(path, revision=commit(number))
            if name in behaviours:
                self.shop.kubelet.behave(digest_of(json.dumps(manifest).encode()), behaviours[name])
            self.images[name, number] = f"{self.tag(name)}@{await self.registry.put_manifest(path, 'main', manifest)}"

    async def gets(self, namespace, number):
        for name, member in self.stages[namespace].items():
            await member.gets(self.images[name, number])

    async def proves(self, namespace, number):
        for member in self.stages[namespace].values():

            async def is_stamped(member=member):
                state = (await member.stamp()).get("web", {}).get("group", {})
                return {each.get("version") for each in (state.get("release", {}), *state.get("proven", [{}])[:1])} == {
                    commit(number)
                }

            await member.until(is_stamped, f"have commit {number} proven in {namespace}")
        await self.gets(namespace, number)

    async def jobs(self, namespace):
        listed = await self.cluster.request("GET", f"/apis/batch/v1/namespaces/{namespace}/jobs")
        return sorted(listed["items"], key=lambda each: each["metadata"]["creationTimestamp"])

    async def migrations(self, namespace):
        """The numbers of the commits whose migration has had a pod, once for each."""
        listed = await self.cluster.request("GET", f"/api/v1/namespaces/{namespace}/pods?labelSelector=app=migrate")
        numbers = {image: number for (_, number), image in self.images.items()}
        return sorted(numbers[each["spec"]["containers"][0]["image"]] for each in listed["items"])

    async def ever_ran(self, namespace):
        """The numbers of the commits that any member has had."""
        listed = await self.cluster.request("GET", f"/apis/apps/v1/namespaces/{namespace}/replicasets")
        had = {each["spec"]["template"]["spec"]["containers"][0]["image"] for each in listed["items"]}
        return {number for (_, number), image in self.images.items() if image in had}
