"""A story that a leading indexer watches, through the stored form of its entries."""

from tagwake.indexing.index import index_health, index_holds
from tagwake.model.health import Health
from tagwake.wire.entries import decode_entry
from tests.support import at, indexed
from tests.unit.rules.gated_story import GatedStory
from tests.unit.rules.recovery.test_by_hand import Incident
from tests.unit.rules.story import RULES


class Chronicle(GatedStory, Incident):
    def __init__(self, *arguments, rules=RULES, **options):
        self.published, self.outcomes, self.is_watched, self.namespace = None, [], True, None
        super().__init__(*arguments, rules=rules, **options)

    @property
    def told(self):
        """What has been told since the last time."""
        told, self.outcomes = self.outcomes, []
        return told

    @property
    def types(self):
        return [each.type.value for each in self.told]

    def becomes(self, health: Health):
        return super().becomes(health).seen()

    def in_namespace(self, **annotations):
        return super().in_namespace(**annotations).seen()

    def seen(self, relist=False):
        if self.is_watched:
            self._publish(indexed(self.live, self.published, now=self.now, namespace=self.namespace, relist=relist))
            self._publish(index_health(self.published, self.health, at(self.now)))
        return self

    def unwatched(self):
        self.is_watched = False
        return self

    def listed(self):
        self.is_watched = True
        return self.seen(relist=True)

    def holds_checked(self):
        self._publish(index_holds(self.published, self.action.decisions, at(self.now)))
        return self

    def _publish(self, new):
        self.outcomes += new.outcomes
        if new.delta:
            self.published = decode_entry(new.key, new.value)

    def _store(self, document, manager=None):
        return super()._store(document, manager).seen()
