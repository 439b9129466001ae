"""Hooks, as registries send them."""

from collections.abc import Iterable

from tools.sandbox.cluster import Json
from tools.sandbox.objects import digest
from tools.sandbox.process import until
from tools.sandbox.service import AS_HOOK, HOOK_SECRET, Service


async def hook_without_digest(service: Service, name: str) -> None:
    repository, _, tag = name.rpartition(":")
    await _deliver(service, f"quay?token={HOOK_SECRET}", {"docker_url": repository, "updated_tags": [tag]})


async def hook_with_digests(service: Service, names: Iterable[str]) -> None:
    await _deliver(service, "distribution", {"events": [_push(name) for name in names]})


def _push(name: str) -> Json:
    repository, _, tag = name.rpartition(":")
    host, _, path = repository.partition("/")
    target = {"repository": path, "tag": tag, "digest": digest(name)}
    return {"action": "push", "request": {"host": host}, "target": target}


async def _deliver(service: Service, route: str, body: Json) -> None:
    async def taken() -> bool:
        async with service.session.post(f"{service.url}/hooks/{route}", json=body, headers=AS_HOOK) as response:
            if response.status == 503:  # a registry would send it again
                return False
            response.raise_for_status()
            return True

    await until(taken, "a hook to be taken", every=0.5)
