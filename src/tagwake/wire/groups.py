"""A group's state and releases, as stamps and the facts topic hold them."""

from datetime import datetime
from functools import lru_cache

from tagwake.model.group import GroupImage, GroupRelease, GroupState
from tagwake.model.source import SourceKey
from tagwake.wire import v1


def stored_state(state: GroupState) -> v1.GroupState:
    proven, left, migrated = list(map(stored_release, state.proven)), list(state.left), list(state.migrated)
    return v1.GroupState(
        state.name, state.number, stored_release(state.release), proven or None, left or None, migrated or None
    )


def load_state(stored: v1.GroupState) -> GroupState:
    proven, left, migrated = map(load_release, stored.proven or ()), stored.left or (), stored.migrated or ()
    return GroupState(
        stored.name, stored.number, load_release(stored.release), tuple(proven), tuple(left), tuple(migrated)
    )


def stored_release(release: GroupRelease) -> v1.GroupRelease:
    images = [v1.GroupImage(str(each.source), each.image, each.time, each.appeared) for each in release.images]
    return v1.GroupRelease(images, release.version or None, release.job or None)


def load_release(stored: v1.GroupRelease) -> GroupRelease:
    images = tuple((each.source, each.image, each.time, each.appeared) for each in stored.images)
    return _release(stored.version or "", images, stored.job or "")


@lru_cache(maxsize=256)  # each member's stamp has the same releases
def _release(version: str, images: tuple[tuple[str, str, datetime, datetime | None], ...], job: str) -> GroupRelease:
    return GroupRelease(version, tuple(GroupImage(SourceKey.parse(each[0]), *each[1:]) for each in images), job)
