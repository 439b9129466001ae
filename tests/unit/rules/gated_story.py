"""A story with facts and a Namespace. It starts at midnight UTC on a Wednesday."""

from tagwake.model.facts import FactKey, Facts, Proof, Signature
from tagwake.model.labels import fingerprint_of
from tagwake.model.rollout import NamespaceRules
from tagwake.model.source import SourceKey
from tagwake.rules.deciding.blockers import NO_MEMORY
from tagwake.rules.deciding.step import step
from tagwake.rules.tables.moves import after_release
from tests.support import D1, R, at, entry_of
from tests.unit.rules.story import Story, prod

STAGING = "deployments.apps/staging/web"
HOUR = 3600


def digits(*contents):
    return tuple(fingerprint_of(prod(each)) for each in contents)


def on_d1(rules, **options):
    """A workload that was healthy on D1 before it had these rules."""
    story = GatedStory(rules="", **options).proves(D1)
    return story.annotate("tagwake.dev/rollout", rules)


class GatedStory(Story):
    def __init__(self, *arguments, **options):
        self.facts, self.namespace = Facts(), NamespaceRules()
        super().__init__(*arguments, **options)

    @property
    def entry(self):
        return entry_of(self.live, old=self.before, namespace=self.namespace).with_health(self.health)

    @property
    def action(self):
        return step(self.entry, self.tags, NO_MEMORY, at(self.now), self.facts)

    @property
    def decision(self):
        return self.action.decisions[0]

    @property
    def runs(self):
        """The first container's digest, once tagwake has reacted."""
        return self.reacts().images[0].partition("@")[2]

    def push(self, content, name=f"{R}:prod"):
        super().push(content, name)
        source = SourceKey.named(name)
        return self.knows(FactKey.moves(source), after_release(self.facts.moves(source), self.tags.latest(source)))

    def pushes(self, *contents):
        for content in contents:
            self.push(content)
        return self

    def waits(self, seconds):
        self.now += seconds
        return self

    def knows(self, key, fact):
        self.facts.put(key, fact)
        return self

    def loses_the_facts(self):
        self.facts = Facts()
        return self

    def has_proof(self, *contents, upstream=STAGING, **more):
        return self.knows(FactKey.proof(upstream), Proof(digits(*contents), **more))

    def is_signed(self, content):
        return self.knows(FactKey.signature(SourceKey.named(R), content), Signature(("release",), {"release": "k"}))

    def in_namespace(self, **annotations):
        self.namespace = NamespaceRules(**annotations)
        return self
