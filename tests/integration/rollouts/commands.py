"""The real command, run on the workloads of `support.py`."""

from tests.integration.rollouts.support import ROLLOUT, Follower, brisk
from tools.sandbox.objects import workload

_ASK_FOR_TAGS = ("resume", "status", "explain", "approve")


def commands(shop, tagwake):
    """No command asks the workloads' registry, which does not exist: it asks the indexer, or nobody."""

    async def run(verb, *words, server=True, **options):
        words = [getattr(each, "target", each) for each in words]
        if verb in _ASK_FOR_TAGS:
            words += ("--server", shop.app.url) if server else ("--offline",)
        return await tagwake(verb, *words, **options)

    return run


class Person:
    """Runs tagwake and kubectl with one kubeconfig, and no token."""

    def __init__(self, cluster, tagwake, kubeconfig):
        self._cluster, self._tagwake, self._kubeconfig = cluster, tagwake, kubeconfig

    async def __call__(self, *words, **options):
        return await self._tagwake(*words, env={"KUBECONFIG": str(self._kubeconfig), "TAGWAKE_TOKEN": ""}, **options)

    async def kubectl(self, *words, stdin=""):
        return await self._cluster.kubectl(*words, f"--kubeconfig={self._kubeconfig}", stdin=stdin, check=False)


async def follower(shop, name, tag, follow="*", rules=None, **options):
    """Several may share a repository. `tag` is what its container names, and what `push` moves."""
    made = Follower(shop, name, rules, "Deployment", {})
    made.tag = f"127.0.0.1:1/{shop.namespace}/{tag}"
    notes = {ROLLOUT: brisk(rules)} if rules else {}
    made.manifest = workload(name, shop.namespace, follow, {"web": made.tag}, annotations=notes, **options)
    await shop.cluster.create(made.manifest)
    return made


async def released(web, version=None):
    """Pushes its tag, or another version, and waits until that is healthy."""
    if version:
        web.tag = f"{repository(web)}:{version}"
    await web.becomes("healthy", await web.push())
    return web.newest


def repository(web):
    return web.tag.rpartition(":")[0]


def digest_of(image):
    return image.partition("@")[2]


def digits(image):
    """As `status` prints them."""
    return image.partition("@sha256:")[2][:12]
