"""A test's tagwake, and workloads that each follow a tag of their own."""

import itertools
import json
from datetime import datetime

import pytest

from tagwake.model.rollout import DEFAULT_SOAK
from tools.sandbox.kubelet import Behaviour
from tools.sandbox.objects import STAMP, digest, images_of, workload
from tools.sandbox.process import until

ROLLOUT = "tagwake.dev/rollout"
ROLLS_BACK = "onFailure: rollback"
VERDICTS = "digest.tagwake.dev/"
on_both_logs = pytest.mark.parametrize("log", ["memory", pytest.param("kafka", marks=pytest.mark.pipeline)])
_pushes = itertools.count()


def brisk(rules):
    """The rules with no soak, unless they name one, so that a test of something else does not sit out 30 s."""
    return rules if not rules or "soak" in rules else f"{rules}\nsoak: 0"


class Shop:
    """One namespace, and the tagwake that serves it."""

    def __init__(self, cluster, kubelet, namespace, start, clock=None):
        self.cluster, self.kubelet, self.namespace, self._start = cluster, kubelet, namespace, start
        self.clock = clock
        self.app = None

    async def start(self, *flags, **options):
        """Stops the one that runs, if any."""
        await self.stop()
        self.app = await self._start(*flags, **options)
        return self.app

    async def stop(self):
        if self.app:
            await self.app.stop()

    async def create(self, name, rules=ROLLS_BACK, kind="Deployment", **spec):
        """It names its bare tag, which nothing has pushed yet."""
        made = Follower(self, name, rules, kind, spec)
        await self.cluster.create(made.manifest)
        return made

    async def healthy(self, name, rules=ROLLS_BACK, kind="Deployment", **spec):
        """It runs a first push, `good`, and with rules that is in its stamp."""
        made = await self.create(name, rules, kind, **spec)
        made.good = await made.push()
        await (made.proven(made.good) if rules else made.becomes("healthy", made.good))
        return made


class Follower:
    """A workload with the one container `web`."""

    def __init__(self, shop, name, rules, kind, spec):
        self.shop, self.cluster, self.name, self.namespace = shop, shop.cluster, name, shop.namespace
        self.tag, self.target = f"127.0.0.1:1/{shop.namespace}/{name}:prod", f"{kind.lower()}/{name}"
        notes = {ROLLOUT: brisk(rules)} if rules else {}
        self.manifest = workload(
            name, self.namespace, f"web={self.tag}", {"web": self.tag}, kind=kind, annotations=notes
        )
        self.manifest["spec"] |= spec
        self.good = self.newest = None

    async def push(self, behaviour=Behaviour.READY, seconds=1):
        """Moves its tag to a new digest, and returns the image."""
        self.newest = f"{self.tag}@{digest(next(_pushes))}"
        self.shop.kubelet.behave(self.newest, behaviour, seconds)
        return await self.announce()

    async def announce(self):
        """Tells tagwake where the tag points, as a poll would after a restart."""
        return await self.shop.app.announce(self.tag, self.newest.partition("@")[2])

    async def get(self):
        return await self.cluster.get(self.manifest)

    async def patch(self, patch):
        return await self.cluster.patch(self.manifest, patch)

    async def set_rules(self, rules):
        await self.patch({"metadata": {"annotations": {ROLLOUT: brisk(rules)}}})

    async def kubectl(self, *arguments):
        return await self.cluster.kubectl(*arguments, self.target, "-n", self.namespace)

    async def apply(self):
        """Its manifest again, with the bare tag."""
        await self.cluster.kubectl("apply", "-f", "-", stdin=json.dumps(self.manifest))

    async def image(self):
        return images_of(await self.get())[0]

    async def status(self):
        return (await self.get()).get("status", {})

    async def stamp(self):
        return json.loads((await self.get())["metadata"]["annotations"].get(STAMP, "{}"))

    async def rejected(self):
        """The fingerprints."""
        labels = (await self.get())["metadata"].get("labels", {})
        verdicts = {key.removeprefix(VERDICTS): text for key, text in labels.items() if key.startswith(VERDICTS)}
        return {digits for digits, text in verdicts.items() if text.startswith("rejected")}

    async def pods(self):
        path = f"/api/v1/namespaces/{self.namespace}/pods?labelSelector=app={self.name}"
        return (await self.cluster.request("GET", path))["items"]

    async def events(self, reason):
        """Their notes."""
        path = f"/apis/events.k8s.io/v1/namespaces/{self.namespace}/events"
        listed = await self.cluster.request("GET", f"{path}?fieldSelector=reason={reason},regarding.name={self.name}")
        return [each["note"] for each in listed["items"]]

    async def health(self, image=None):
        """As the indexer serves it. None while it tells of another image."""
        app = self.shop.app
        async with app.session.get(f"{app.url}/v1/health", raise_for_status=True) as response:
            listed = (await response.json())["workloads"]
        own = (each for each in listed if each["key"].endswith(f"/{self.namespace}/{self.name}"))
        return next((each["health"] for each in own if image in (None, each["images"].get("web"))), None)

    async def follower(self):
        """Its Follower, or an empty one."""
        path = f"/apis/tagwake.dev/v1/namespaces/{self.namespace}/followers"
        listed = (await self.cluster.request("GET", path))["items"]
        return next((each for each in listed if each["status"]["key"].endswith(f"/{self.name}")), {"status": {}})

    async def shows(self, **words):
        """Waits until its Follower's status has these words."""

        async def has_them():
            found = await self.follower()
            return found if all(found["status"].get(name) == word for name, word in words.items()) else None

        return await self.until(has_them, f"have a Follower with {words}")

    async def becomes(self, state, image=None, containing=""):
        """With no rules to shorten a soak, it moves the clock past one that is in the way."""

        async def is_so():
            health = await self.health(image)
            if health and (state, health["state"]) == ("healthy", "soaking") and self.shop.clock:
                if ROLLOUT not in (await self.get())["metadata"]["annotations"]:
                    ends = datetime.fromisoformat(health["since"]) + DEFAULT_SOAK
                    self.shop.clock.skip(max((ends - self.shop.clock.now()).total_seconds(), 0))
            return health if health and health["state"] == state and containing in health["reason"] else None

        return await self.until(is_so, f"be {state} {containing}")

    async def gets(self, image):
        async def has_it():
            return await self.image() == image

        await self.until(has_it, f"get {image}")

    async def proven(self, image):
        async def is_stamped():
            applied = (await self.stamp()).get("web", {})
            return (applied.get("healthy"), applied.get("standing")) == (image, "proven")

        await self.until(is_stamped, f"have {image} stamped as healthy")

    async def told(self, reason):
        return await self.until(lambda: self.events(reason), f"have an Event {reason}")

    async def until(self, condition, what):
        try:
            return await until(condition, f"{self.target} to {what}", 60, every=0.2)
        except TimeoutError as error:
            live = await self.get()
            error.add_note(f"{images_of(live)}\n{live['metadata']}\n{live.get('status')}\n{await self.health()}")
            raise
