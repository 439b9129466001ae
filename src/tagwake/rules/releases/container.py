"""Questions about one container's releases."""

from datetime import datetime

from tagwake.model.entry import Entry
from tagwake.model.labels import fingerprint_of
from tagwake.model.reference import is_pinned, same_content, same_image, try_reference, without_digest
from tagwake.model.release import ImageEvent, Release
from tagwake.model.source import SourceKey
from tagwake.model.stamp import NO_EVENT, Applied, Phase
from tagwake.model.workload import Container


class ContainerReleases:
    """The image that a container has, beside its record in the stamp. Without a record, most answers are None."""

    __slots__ = ("_record", "running")

    def __init__(self, running: str | None, record: Applied | None) -> None:
        self.running, self._record = running, record

    # What was it given?

    @property
    def applied(self) -> str | None:
        """The image that tagwake last wrote or noted."""
        return self._record.image if self._record else None

    @property
    def revision(self) -> int:
        """Orders the containers by their last change. Zero if tagwake has given it nothing."""
        return self._record.revision if self._record else 0

    @property
    def source(self) -> SourceKey | None:
        """The tag that its last release came from."""
        return self._record.source if self._record else None

    @property
    def order(self) -> tuple[datetime, int] | None:
        """The time and the offset of its last release's event."""
        return self._record.order if self._record else None

    @property
    def released_at(self) -> datetime | None:
        """The time of that event. None for an image that tagwake only found there."""
        return self._record.time if self._record and self._record.time != NO_EVENT else None

    @property
    def event(self) -> ImageEvent | None:
        """The event that brought the applied image. None if that was restored, or only noted."""
        record = self._record
        if record is None or self.was_rolled_back or record.time == NO_EVENT:
            return None
        return ImageEvent(record.source, record.image, record.time)

    @property
    def appeared(self) -> datetime | None:
        """Under `newest:`, when its last release's tag appeared."""
        return self._record.appeared if self._record else None

    # What did it have before?

    @property
    def previous(self) -> str | None:
        """The image that its last release replaced. A way back clears it."""
        return self._record.previous if self._record else None

    @property
    def last_healthy(self) -> str | None:
        return self._record.healthy if self._record else None

    @property
    def rolled_back_from(self) -> str | None:
        """The fingerprint of the digest that a way back left, until the next release."""
        return self._record.rolled_back_from if self._record else None

    @property
    def was_rolled_back(self) -> bool:
        return self.rolled_back_from is not None

    @property
    def earlier_images(self) -> list[str]:
        """The pinned images that it had before the applied one, the best to go back to first."""
        record = self._record
        images = (record.healthy, record.healthy_before, record.previous) if record else ()
        return [image for image in images if image and is_pinned(image)]

    # What does it have now?

    @property
    def is_on_trial(self) -> bool:
        """It has a release that a failure may take back."""
        return self._phase is Phase.ON_TRIAL and same_content(self.applied, self.running)

    @property
    def is_proven(self) -> bool:
        return self._phase is Phase.PROVEN and self.last_healthy == self.running

    @property
    def has_previous_image(self) -> bool:
        """It went back and the stamp does not say so: by `kubectl rollout undo`, or format version 1's `rollback`."""
        return is_pinned(self.running) and self.running == self.previous and self.running != self.applied

    @property
    def has_earlier_image(self) -> bool:
        """It has a digest that it had before the applied one."""
        return fingerprint_of(self.running) in map(fingerprint_of, self.earlier_images)

    @property
    def has_bare_tag(self) -> bool:
        """It has a placeholder, or its last release's tag with no digest."""
        if self._record is None or is_pinned(self.running):
            return False
        reference = try_reference(self.running)
        return reference is None or reference.tag in (None, self._record.source.tag)

    @property
    def has_what_it_left(self) -> bool:
        """After a way back, someone has put back the digest that it left, or a bare tag that stands for that."""
        if not self.was_rolled_back or same_image(self.running, self.applied):
            return False
        return self.has_bare_tag or (is_pinned(self.running) and fingerprint_of(self.running) == self.rolled_back_from)

    def may_run(self, fingerprint: str) -> bool:
        """Whether it has this digest, or went back from it and has since been given the bare tag again."""
        return fingerprint == self.fingerprint or (self.has_what_it_left and fingerprint == self.rolled_back_from)

    @property
    def has_unknown_digest(self) -> bool:
        """It has a digest that its record does not name, as when CI was quicker than tagwake."""
        known = (fingerprint_of(self.applied), fingerprint_of(self.previous), self.rolled_back_from)
        return is_pinned(self.running) and fingerprint_of(self.running) not in known

    @property
    def fingerprint(self) -> str:
        """The digest of the release that it has, even where a bare tag has been applied over that."""
        return fingerprint_of(next(filter(is_pinned, (self.running, self.applied)), None))

    @property
    def fingerprint_before(self) -> str:
        """The digest of the release before that one. It tells a return to a digest from having stayed on it."""
        return self.rolled_back_from or fingerprint_of(self.previous)

    @property
    def newest_fingerprint(self) -> str:
        """The digest of the newest release that it has had: the one that it has, or has gone back from."""
        if self.rolled_back_from and self.fingerprint == fingerprint_of(self.applied):
            return self.rolled_back_from
        return fingerprint_of(self.applied) if self.has_previous_image else self.fingerprint

    # How does a release compare?

    def is_first_pin(self, image: str) -> bool:
        """Whether it names this image's tag, bare, and has never been given a digest of that tag."""
        bare = without_digest(image)
        if is_pinned(self.running) or not same_image(self.running, bare):
            return False
        return not (is_pinned(self.applied) and same_image(self._applied_tag, bare))

    def has_had_later_event(self, release: Release) -> bool:
        """Whether its last release came from the same tag as this one, by a later event."""
        return self.order is not None and self.source == release.source and self.order > release.order

    def has_had_later_tag(self, release: Release) -> bool:
        """Under `newest:`, whether its last release had another tag, which appeared after this one's."""
        source = self.source
        if not (source and self.appeared) or source == release.source:
            return False
        is_earlier = release.appeared is None or release.appeared < self.appeared
        return is_earlier and source.without_tag() == release.source.without_tag()

    @property
    def _phase(self) -> Phase | None:
        return self._record.phase if self._record else None

    @property
    def _applied_tag(self) -> str:
        """The applied image with its tag and no digest. CI may have written it with no tag."""
        reference = try_reference(self.applied)
        if reference and not reference.tag and self.source and not self.source.is_stream:
            return f"{reference.spelling}:{self.source.tag}"
        return without_digest(self.applied)


def releases_of(entry: Entry, container: Container | None) -> ContainerReleases:
    record = entry.observed.stamp.get(container.label) if container else None
    return ContainerReleases(entry.image(container), record)
