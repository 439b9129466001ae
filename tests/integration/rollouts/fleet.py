"""Workloads in several namespaces that share tags, and the services of one cluster: on Kafka, two of each."""

import asyncio
from datetime import timedelta

from tagwake.rules.gates.table import GATE_NAMES
from tagwake.wire.facts import FactList, load_facts
from tests.integration.rollouts.support import ROLLOUT, Follower, Shop, brisk
from tools.sandbox.broker import admin_client
from tools.sandbox.objects import workload
from tools.sandbox.process import until


def window_from(now, hours):
    """It opens that long from now, and lasts for an hour."""
    opens = now + timedelta(hours=hours)
    return f"windows: [Mon-Sun {opens:%H:%M}-{opens + timedelta(hours=1):%H:%M}]"


async def topics_on(brokers):
    async with admin_client(brokers) as admin:
        return set(await admin.list_topics())


class Fleet(Shop):
    """`app` is the one that started first, and leads."""

    def __init__(self, cluster, kubelet, namespace, start, replicas):
        super().__init__(cluster, kubelet, namespace, start)
        self.apps, self._replicas, self._flags, self._options = [], replicas, [], {}

    async def add_namespace(self, stage):
        name = await self.cluster.create_namespace(f"{self.namespace}-{stage}")
        self._flags += ["--namespace", name]
        return name

    async def start(self, *flags, **options):
        await self.stop()
        self._flags, self._options = [*self._flags, *flags], self._options | options
        for _ in range(self._replicas):
            await self.join()

    async def join(self):
        self.apps.append(await self._start(*self._flags, **self._options))
        self.app = self.apps[0]

        def share_the_partitions():
            readers = [app.reactor._entry_reader for app in self.apps]
            return all(each.ready and len(each._partitions) == 12 // len(readers) for each in readers)

        if len(self.apps) > 1:
            await until(share_the_partitions, "the reactors to share the partitions")

    async def leave(self):
        await self.apps.pop().stop()

    async def stop(self):
        await asyncio.gather(*(self.leave() for _ in list(self.apps)))

    async def follower(self, name, rules=None, *, of=None, namespace=None, create=True, **spec):
        """With `of`, it follows the tag of that other one."""
        made = Follower(self, name, rules, "Deployment", spec)
        made.namespace, made.tag = namespace or self.namespace, of.tag if of else made.tag
        notes = {ROLLOUT: brisk(rules)} if rules else {}
        made.manifest = workload(name, made.namespace, f"web={made.tag}", {"web": made.tag}, annotations=notes)
        made.manifest["spec"] |= spec
        if create:
            await self.cluster.create(made.manifest)
        return made

    def forget_decisions(self):
        for app in self.apps:
            app.results.clear()

    async def holds(self, web, image, *gates, saying=""):
        """Waits until a reactor's last decision is that just these gates hold the image."""
        key = f"deployments.apps/{web.namespace}/{web.name}"

        def decisions():
            return [each for app in self.apps if key in app.results for each in app.results[key].decisions]

        def is_so(decision):
            held = decision.gated
            holding = held and {GATE_NAMES[hold.why.reason] for hold in held.holds}
            return holding == set(gates) and held.image == image and saying in decision.message

        try:
            await until(lambda: any(map(is_so, decisions())), f"{gates} to hold {image} for {key}", 60)
        except TimeoutError as error:
            error.add_note(f"{[each.message for each in decisions()]}\n{await self.facts()}")
            raise

    async def facts(self):
        """As the last indexer serves them, which on Kafka is a standby."""
        app = self.apps[-1]
        async with app.session.get(f"{app.url}/v1/facts", raise_for_status=True) as response:
            return load_facts(FactList.model_validate_json(await response.read()))
