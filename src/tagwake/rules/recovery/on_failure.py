"""`onFailure: rollback`: whether a failed rollout is taken back, and if not, why."""

from collections.abc import Iterator

from tagwake.model.entry import Entry
from tagwake.model.health import HealthState
from tagwake.model.labels import fingerprint_of
from tagwake.model.names import ROLLOUT
from tagwake.model.reference import is_mirror_of, same_content
from tagwake.model.stamp import Applied, Standing
from tagwake.model.workload import Container
from tagwake.rules.releases.questions import (
    Images,
    came_by_a_way_back,
    digests_left,
    is_of_source,
    moves_to,
    usable_sets,
)


def images_to_restore(entry: Entry) -> Images:
    """Empty where nothing is to be rolled back."""
    health = entry.observed.health
    if health is None or health.state is not HealthState.FAILED or why_it_stays(entry):
        return {}
    return _moves(entry)


def why_it_stays(entry: Entry) -> str | None:
    """Of a workload that has failed. None if it is to be rolled back."""
    rules, health, reject = entry.asked.rules, entry.observed.health, entry.workload.command("reject")
    if not (health and health.blames_image):
        return "the image is not plainly at fault, so nothing is rolled back or rejected"
    on_trial = _on_trial(entry)
    if not on_trial and came_by_a_way_back(entry):
        return "these are the images that it went back to, so it goes no further"
    if rules and rules.problem:
        return f"its rollout rules cannot be read ({rules.problem}), so it stays; to go back, run: {reject}"
    if not (rules and rules.rolls_back):
        return f"{ROLLOUT} does not say onFailure: rollback; to go back, run: {reject}"
    if entry.asked.paused:
        return f"it is paused, so it is not rolled back; to go back, run: {reject}"
    if not on_trial:
        return (
            f"it is no release that tagwake made under these rules, or it was healthy before; to go back, run: {reject}"
        )
    moves = _moves(entry)
    if on_trial.isdisjoint(moves):
        return f"no other images are known to have been healthy, so it stays; to take the previous ones, run: {reject}"
    if digests_left(entry, moves).isdisjoint(filter(None, (fingerprint_of(entry.image(each)) for each in on_trial))):
        return (
            "its release has no digest of its own to reject, and would roll again at once, so it stays; "
            f"to go back and pause, run: {entry.workload.command('rollback')}"
        )
    return None


def _on_trial(entry: Entry) -> set[Container]:
    if entry.is_undone:
        return set()
    return {
        container
        for container, applied, image in _stamped(entry)
        if applied.standing == Standing.ON_TRIAL and same_content(applied.image, image)
    }


def _stamped(entry: Entry) -> Iterator[tuple[Container, Applied, str | None]]:
    """Each followed container that is in the stamp, with what it was given and what it has now."""
    for container, image in entry.observed.images.items():
        if applied := entry.applied(container):
            yield container, applied, image


def _moves(entry: Entry) -> Images:
    """A container that has been pointed at another tag since stays there: going back would change what it follows."""
    moves = moves_to(entry, next(iter(usable_sets(entry)), {}))
    fitting = {t.container for t in entry.triggers if t.container in moves and is_of_source(t, moves[t.container])}
    # Under `*`, a webhook that points tagwake's write at a mirror changes the source too, and would do so again.
    fitting |= {container for container, applied, image in _stamped(entry) if is_mirror_of(image, applied.image)}
    return {container: image for container, image in moves.items() if container in fitting}
