import pytest

from tools.sandbox.objects import images_of, workload
from tools.sandbox.process import until


@pytest.fixture
def push_and_roll(cluster, registry, ns):
    """Pushes a followed tag, and waits until the Deployment that follows it has the new digest."""
    tag, made = f"{registry.host}/{ns}:prod", []

    async def push_and_roll():
        image = f"{tag}@{await registry.push(ns, 'prod')}"
        if not made:
            made.append(await cluster.create(workload("web", ns, "*", {"web": tag})))

        async def has_it():
            return images_of(await cluster.get(made[0])) == [image]

        await until(has_it, f"web to have {image}")
        return image

    return push_and_roll


@pytest.fixture
def settings(registry, ns):
    """Only the test's own namespace and registry."""
    return {
        "TAGWAKE_NAMESPACE": ns,
        "TAGWAKE_POLL_INTERVAL": "1",
        "TAGWAKE_ALLOW_REGISTRY": registry.host,
        "TAGWAKE_INSECURE_REGISTRY": registry.host,
    }
