"""Lines up the releases of a group's sources by version.

A version is a tag under a policy, and a revision label on a fixed tag. Where all follow one tag, it is the digest.
"""

from contextlib import suppress
from dataclasses import dataclass, field

from tagwake.errors import BadInput, quoted
from tagwake.model.entry import Entry, Trigger
from tagwake.model.group import MAX_SOURCES, GroupImage, GroupRelease
from tagwake.model.labels import fingerprint_of
from tagwake.model.release import Release
from tagwake.model.source import Source, SourceKey
from tagwake.rules.deciding.candidate import candidate_of, policy_of, running_tags
from tagwake.rules.deciding.gated_candidates import approved_fingerprints, last_releases, named_tag, older_releases
from tagwake.rules.groups import GroupInputs, RevisionLabel
from tagwake.rules.policies import Policy
from tagwake.rules.releases.container import releases_of
from tagwake.rules.releases.group import group_triggers, main_triggers


@dataclass(eq=False)
class Line:
    """One source, and those that follow it."""

    source: Source
    policy: Policy | None
    followers: list[tuple[Entry, Trigger]] = field(default_factory=list)
    is_for_job: bool = False  # no member follows it


@dataclass
class Version:
    """What each source has under one name."""

    name: str
    releases: dict[SourceKey, Release] = field(default_factory=dict)  # by each line's key
    lacking: list[Line] = field(default_factory=list)
    unread: RevisionLabel | None = None  # it is one image, whose label is not known

    @property
    def is_complete(self) -> bool:
        """Whether every member's source has it."""
        return self.unread is None and all(each.is_for_job for each in self.lacking)

    @property
    def release(self) -> GroupRelease:
        images = (
            GroupImage(e.source, e.event.image if e.source.is_stream else e.digest, e.time, e.appeared)
            for e in self.releases.values()
        )
        return GroupRelease(self.name, tuple(sorted(images, key=lambda each: each.source)))


def lines_of(inputs: GroupInputs) -> list[Line]:
    """Return the group's sources. Raises BadInput if there are too many."""
    lines: dict[tuple[SourceKey, Policy | None], Line] = {}
    followers = [(each, trigger) for each in inputs.members for trigger in group_triggers(each)]
    for_job = [(inputs.cron_job, each) for each in main_triggers(inputs.cron_job)[:1]] if inputs.cron_job else []
    for position, (entry, trigger) in enumerate(followers + for_job):
        with suppress(BadInput):  # its policy cannot work, which holds the group
            if (source := trigger.source) and source.key not in entry.observed.withheld:
                policy, is_for_job = policy_of(entry, trigger), position >= len(followers)
                line = lines.setdefault((source.key, policy), Line(source, policy, is_for_job=is_for_job))
                if line.is_for_job == is_for_job:
                    line.followers.append((entry, trigger))
    if len(lines) > MAX_SOURCES:
        raise BadInput(f"{inputs.group.short} follows {len(lines)} sources, and the limit is {MAX_SOURCES}")
    return list(lines.values())


def versions_of(inputs: GroupInputs, lines: list[Line], present: GroupRelease | None) -> list[Version]:
    """Return the versions that the sources have, down to what the members run. Each source's are newest first.

    Raises BadInput if a fixed tag's newest image cannot be told apart from others by its revision label.
    """
    is_one_tag = len(lines) == 1 and lines[0].policy is None
    by_name: dict[str, Version] = {}
    found: dict[str, set[Line]] = {}
    approved = frozenset[str]().union(*map(approved_fingerprints, inputs.members))
    for line in lines:
        releases = _releases(inputs, line, approved)
        labels = [RevisionLabel(e.digest) if is_one_tag else _label(inputs, line, e, present) for e in releases]
        _check_labels(inputs, releases, labels)
        for position, (release, label) in enumerate(zip(releases, labels, strict=True)):
            if label.text and line.policy is None and label in labels[position + 1 : position + 2]:
                continue  # a rebuild, of which nothing says that it goes with the other sources' images
            if label.text and line not in found.setdefault(label.text, set()):
                version = by_name.setdefault(label.text, Version("" if is_one_tag else label.text))
                version.releases[line.source.key] = release
                found[label.text].add(line)
            elif label.text is None and position == 0:
                by_name[release.digest] = Version("", {line.source.key: release}, unread=label)
    for name, having in found.items():
        by_name[name].lacking = [each for each in lines if each not in having]
    return list(by_name.values())


def _releases(inputs: GroupInputs, line: Line, approved: frozenset[str]) -> list[Release]:
    """Return a source's releases, newest first, down to the first that a member has."""
    tags, source = inputs.tags, line.source
    releases = last_releases(source, line.policy, tags, inputs.facts)
    releases += older_releases(source, line.policy, tags, inputs.facts, approved)
    releases = [each for each in releases if not candidate_of(source, each, tags).is_gone]
    if line.is_for_job:  # its suspended CronJob has the newest at once
        return releases
    if line.policy:
        had = {tag for entry, trigger in line.followers for tag in running_tags(entry, trigger)}
    else:
        had = {releases_of(entry, trigger.container).fingerprint for entry, trigger in line.followers}
    for position, each in enumerate(releases):
        if (each.tag if line.policy else fingerprint_of(each.event.image)) in had:
            return releases[: position + 1]
    named = {tag for entry, trigger in line.followers if (tag := named_tag(entry, trigger))}
    return releases + list(filter(None, (tags.latest(source.key.with_tag(tag)) for tag in sorted(named))))


def _label(inputs: GroupInputs, line: Line, release: Release, present: GroupRelease | None) -> RevisionLabel:
    if line.policy:
        return RevisionLabel(release.tag)
    if present and present.version and (image := present.image_for(line.source)) and image.digest == release.digest:
        return RevisionLabel(present.version)
    return inputs.revision_of(line.followers[0][0], release)


def _check_labels(inputs: GroupInputs, releases: list[Release], labels: list[RevisionLabel]) -> None:
    if not releases or releases[0].source.tag == labels[0].text:
        return
    image = f"{releases[0].source.name}@{releases[0].digest}"
    needs = f"{inputs.group.short} tells commits apart by the label org.opencontainers.image.revision"
    if labels[0].text == "":
        raise BadInput(f"{needs}, and {image} has none; set it, and push again")
    if labels[0].text and labels[0] in labels[1:2]:
        raise BadInput(f"{needs}, and {image} repeats {quoted(labels[0].text)}, so it never rolls; push a new commit")
