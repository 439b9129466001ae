"""Finds the digest that a person means by a version, from what Followers and the workload itself know."""

from collections.abc import Iterable

from tagwake.errors import BadInput, quoted
from tagwake.kube.client import ApiError, Cluster
from tagwake.model.entry import Entry
from tagwake.model.reference import digest_of, parse_reference, try_reference
from tagwake.rules.releases.container import releases_of
from tagwake.status.reading.followers import list_followers
from tagwake.status.versions import image_meant, starts_digest, tags_as_versions
from tagwake.status.workload import WorkloadStatus


class UnknownVersion(BadInput):
    """No Follower has that version, as yet."""


def versions_of(entry: Entry, status: WorkloadStatus | None, offered: Iterable[str] = ()) -> dict[str, str]:
    """Return the versions of a workload's images. Those with none are there too, since a digest may start like one."""
    versions = dict.fromkeys(
        (*offered, *(image for each in status.triggers for image in each.images)) if status else offered, ""
    )
    for trigger in entry.triggers:
        releases = releases_of(entry, trigger.container)
        had = list(filter(None, (*releases.earlier_images, releases.applied, releases.running)))
        versions = dict.fromkeys(had, "") | versions
        if trigger.source and trigger.source.policy:
            versions |= tags_as_versions(filter(trigger.could_give, versions))
    return versions | dict(status.versions if status else {})


def names_a_version(image: str) -> bool:
    """Whether a text is REPOSITORY@VERSION."""
    _, at, last = image.partition("@")
    return bool(at and last) and ":" not in last


async def with_digest(cluster: Cluster, namespace: str, image: str) -> str:
    """Return REPOSITORY[:TAG]@VERSION with the digest in place of the version, and any other text as it is."""
    if not names_a_version(image):
        return image
    name, _, typed = image.partition("@")
    repository, versions = parse_reference(name).repository, dict[str, str]()
    try:
        followers = await list_followers(cluster, namespace) or {}
    except ApiError as error:
        if error.status != 403:
            raise
        where, way = (f"the namespace {namespace}", "give its digest") if namespace else ("every namespace", "give -n")
        raise BadInput(f"a version is found in Followers, and you may not list those of {where}; {way}") from None
    for follower in followers.values():
        status = follower.published.detail
        images = {each: "" for trigger in status.triggers for each in trigger.images} | dict(status.versions)
        of_it = (each for each in images if (named := try_reference(each)) and named.repository == repository)
        versions |= {each: images[each] or versions.get(each, "") for each in of_it}
    digests = {digest_of(each) for each in versions if starts_digest(typed, each)}
    if found := image_meant(typed, versions):
        return f"{name}@{digest_of(found)}"
    if len(digests) == 1:
        return f"{name}@{digests.pop()}"
    raise UnknownVersion(
        f"no Follower knows a version {quoted(typed)} of {repository}; give its digest, as {name}@sha256:..."
    )
