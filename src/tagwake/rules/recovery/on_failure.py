"""`onFailure: rollback`: whether a failed rollout is taken back, and if not, why."""

from tagwake.model.entry import Entry
from tagwake.model.health import HealthState
from tagwake.model.labels import fingerprint_of
from tagwake.model.names import ROLLOUT
from tagwake.model.reference import is_mirror_of
from tagwake.rules.recovery.destination import digests_left, moves_to
from tagwake.rules.releases.workload import Images, came_by_a_way_back, followed_releases, on_trial, usable_sets


def rollback_images(entry: Entry) -> Images:
    """Return the images that a failed workload goes back to. Empty where nothing is to be rolled back."""
    health = entry.observed.health
    if health is None or health.state is not HealthState.FAILED or why_it_stays(entry):
        return {}
    return _moves(entry)


def blamed_digests(entry: Entry, left: set[str]) -> set[str]:
    """Return those of the fingerprints that a way back leaves which its failure blames. The others may roll again.

    An init container or a volume can break any container. If the blame is on none that changed, it is on all.
    """
    names = entry.observed.health.blamed if entry.observed.health else ()
    followed = followed_releases(entry).items()
    blamed = {releases.fingerprint for each, releases in followed if each.name in names} & left
    shared = {releases.fingerprint for each, releases in followed if each.group != "containers"} & left
    return blamed | shared if blamed else left


def _reject_command(entry: Entry) -> str:
    """Return the command that takes the last release back. It names the digest, so a later push is safe from it."""
    names = entry.observed.health.blamed if entry.observed.health else ()
    followed = followed_releases(entry)
    last = max(followed, key=lambda each: (followed[each].revision, each.name in names), default=None)
    alone = last and sum(each.revision == followed[last].revision for each in followed.values()) == 1
    return entry.workload.command(
        "reject", followed[last].fingerprint if last and (alone or last.name in names) else ""
    )


def why_it_stays(entry: Entry) -> str | None:
    """Return why a failed workload is not rolled back, or None if it is."""
    rules, health, reject = entry.asked.rules, entry.observed.health, _reject_command(entry)
    if not (health and health.blames_image):
        return "the image is not plainly at fault, so nothing is rolled back or rejected"
    tried = on_trial(entry)
    if not tried and came_by_a_way_back(entry):
        return "these are the images that it went back to, so it goes no further"
    if rules and rules.problem:
        return f"its rollout rules cannot be read ({rules.problem}), so it stays; to go back, run: {reject}"
    if not (rules and rules.rolls_back):
        return f"{ROLLOUT} does not say onFailure: rollback; to go back, run: {reject}"
    if entry.asked.paused:
        return f"it is paused, so it is not rolled back; to go back, run: {reject}"
    if not tried:
        return (
            f"it is no release that tagwake made under these rules, or it was healthy before; to go back, run: {reject}"
        )
    moves = _moves(entry)
    if tried.isdisjoint(moves):
        return f"no other images are known to have been healthy, so it stays; to take the previous ones, run: {reject}"
    if digests_left(entry, moves).isdisjoint(filter(None, (fingerprint_of(entry.image(each)) for each in tried))):
        return (
            "its release has no digest of its own to reject, and would roll again at once, so it stays; "
            f"to go back and pause, run: {entry.workload.command('rollback')}"
        )
    return None


def _moves(entry: Entry) -> Images:
    """Return the moves to its last healthy images. A container that now follows another tag stays where it is."""
    moves = moves_to(entry, next(iter(usable_sets(entry)), {}))
    fitting = {t.container for t in entry.triggers if t.container in moves and t.could_give(moves[t.container])}
    # Under `*`, a webhook that points tagwake's write at a mirror changes the source too, and would do so again.
    fitting |= {
        container for container, each in followed_releases(entry).items() if is_mirror_of(each.running, each.applied)
    }
    return {container: image for container, image in moves.items() if container in fitting}
