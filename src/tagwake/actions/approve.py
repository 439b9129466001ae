"""What waits at a workload's gates, for `approve`: by the indexer, else by the reactor's Events, else by a registry."""

from tagwake.kube.client import Cluster
from tagwake.model.base import Value, field, replace
from tagwake.model.entry import Entry
from tagwake.model.labels import fingerprint_of
from tagwake.rules.gates.holds import holds_of, waiting_image
from tagwake.rules.reasons import Hold
from tagwake.status.reading import OnWarning
from tagwake.status.reading.decision_inputs import DecisionInputs, InputSettings
from tagwake.status.reading.events import events_by_uid, waiting_by_events
from tagwake.status.reading.rollouts import health_by_indexer


class WaitingImages(Value):
    """The images that wait, each with its holds where those are known."""

    waiting: dict[str, tuple[Hold, ...]] = field(default_factory=dict)
    source: str = ""  # completes "according to ..."
    others: tuple[str, ...] = ()  # images that its tags have pointed at
    is_complete: bool = False  # so if none is here, none waits

    @property
    def images(self) -> tuple[str, ...]:
        return (*self.waiting, *self.others)


async def what_waits(
    settings: InputSettings, cluster: Cluster, entry: Entry, prefix: str, on_warning: OnWarning
) -> WaitingImages:
    """With `digits`, Events count only if they name a digest that starts so."""
    if settings.indexer:
        judged = await settings.indexer.health(entry.workload.namespace)
        health = health_by_indexer(entry, judged.get(entry.key))  # whose soak may hold a release
        return await _by_deciding(settings, cluster, entry.with_health(health), "the indexer", on_warning)
    events = (await events_by_uid(cluster, entry.workload.namespace, on_warning))[entry.workload.uid]
    reported = waiting_by_events(entry, events)
    if any(fingerprint_of(image).startswith(prefix) for image in reported):
        return WaitingImages(dict.fromkeys(reported, ()), "the reactor's last Event")
    # Without gates only a rejection can hold it, and its labels have those.
    return await _by_deciding(settings, cluster, entry, "its tag", on_warning) if entry.is_gated else WaitingImages()


async def _by_deciding(
    settings: InputSettings, cluster: Cluster, entry: Entry, source: str, on_warning: OnWarning
) -> WaitingImages:
    inputs = await DecisionInputs.load(settings, on_warning)
    await inputs.look_up([entry], cluster)
    resumed = replace(entry, asked=replace(entry.asked, paused=False))
    decisions = [each for each in inputs.step(resumed).decisions if each.trigger.source and not each.trigger.paused]
    waiting = {image: holds_of(each) for each in decisions if (image := waiting_image(each))}
    others = [each.newest for each in decisions if each.newest]
    moves = (inputs.facts(entry).moves(each.trigger.source.key) for each in decisions if each.trigger.source)
    others += [move.image for each in moves for move in each]
    return WaitingImages(waiting, source, tuple(others), is_complete=all(each.newest for each in decisions))
