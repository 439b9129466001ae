"""One workload's life, told a sentence at a time, through the real indexing, step and patch. Health is given."""

import copy
import json

from tagwake.delivery.patch import apply_patch, build_patch
from tagwake.model.health import HEALTHY, ROLLING, Health, HealthState
from tagwake.model.names import ROLLOUT, VERDICT_LABELS
from tagwake.rules.deciding.step import Update
from tagwake.rules.tables.tags import TagTable
from tests.support import R, at, deployment, entry_of, image_event, stepped
from tools.sandbox.objects import digest, images_of, pod_spec

RULES = "onFailure: rollback"
FAILED = Health(HealthState.FAILED, "it crash-loops", blames_image=True)


def prod(content):
    return f"{R}:prod@{content}"


def verdict_label(content):
    return VERDICT_LABELS + content.removeprefix("sha256:")[:40]


def owning_images(manager, document):
    containers = {f'k:{{"name":"{each["name"]}"}}': {"f:image": {}} for each in pod_spec(document)["containers"]}
    fields = {"f:spec": {"f:template": {"f:spec": {"f:containers": containers}}}}
    return {"manager": manager, "operation": "Update", "fieldsV1": fields}


class Story:
    def __init__(self, follow=f"web={R}:prod", images="placeholder", rules=RULES, kind="Deployment"):
        self.tags, self.now, self.patches, self._replica_sets = TagTable(), 0, [], {}
        self.live, self.health, self.before = None, ROLLING, None
        self.manifest = deployment(follow, images, kind=kind, annotations={} if rules is None else {ROLLOUT: rules})
        self._store(copy.deepcopy(self.manifest))

    @property
    def entry(self):
        return entry_of(self.live, old=self.before).with_health(self.health)

    @property
    def action(self):
        return stepped(self.entry, self.tags, self.now)

    @property
    def patch(self):
        return build_patch(self.entry, self.action.edit)

    @property
    def reason(self):
        return self.action.decisions[0].reason

    @property
    def images(self):
        return images_of(self.live)

    @property
    def labels(self):
        return self.live["metadata"].get("labels", {})

    @property
    def rejected(self):
        return {each for each in map(digest, range(30)) if self.entry.is_rejected(prod(each))}

    def push(self, content, name=f"{R}:prod"):
        self.now += 1
        self.tags.observe(image_event(name, content), at(self.now), self.now)
        return self

    def reacts(self):
        """Until there is nothing left to do. `patches` has what that took."""
        self.patches = []
        while isinstance(action := self.action, Update):
            self.patches.append(action)
            assert len(self.patches) < 5, "it never comes to rest"
            self._store(apply_patch(self.live, self.patch.operations))
        return self

    def becomes(self, health):
        self.health = health
        return self

    def releases(self, *pushed):
        return self.push(*pushed).reacts()

    def proves(self, *pushed):
        return self.releases(*pushed).becomes(HEALTHY).reacts()

    def fails(self, *pushed):
        return self.releases(*pushed).becomes(FAILED).reacts()

    def loses_the_log(self):
        self.tags = TagTable()
        return self

    def loses_the_entry(self):
        self.before = None
        return self

    def is_replaced(self, uid=None, **images):
        """By its manifest, as `kubectl replace` does it. With a uid it is deleted and created again."""
        document = copy.deepcopy(self.manifest)
        document["metadata"]["uid"] = uid or self.live["metadata"]["uid"]
        if ROLLOUT in self.live["metadata"]["annotations"]:
            document["metadata"]["annotations"][ROLLOUT] = self.live["metadata"]["annotations"][ROLLOUT]
        for container in pod_spec(document)["containers"]:
            container["image"] = images.get(container["name"], container["image"])
        return self._store(document)

    def renames(self, name, image):
        document = copy.deepcopy(self.live)
        pod_spec(document)["containers"][0] |= {"name": name, "image": image}
        return self._store(document)

    def sets(self, image, position=0, manager=None):
        document = copy.deepcopy(self.live)
        pod_spec(document)["containers"][position]["image"] = image
        return self._store(document, manager)

    def label(self, key, text):
        return self._note("labels", key, text)

    def annotate(self, key, text):
        return self._note("annotations", key, text)

    def rule(self, content, verdict):
        return self.label(verdict_label(content), f"{verdict}.{at(self.now):%Y%m%dT%H%M%S}Z")

    def undo(self, steps=1):
        """As kubectl does it: only a Deployment's annotations go back with the template."""
        spec, annotations = list(self._replica_sets.items())[-1 - steps]
        document = copy.deepcopy(self.live) | {"spec": json.loads(spec)}
        if document["kind"] == "Deployment":
            document["metadata"]["annotations"] = dict(annotations)
        return self._store(document, "kubectl")

    def _note(self, target, key, text):
        document = copy.deepcopy(self.live)
        notes = document["metadata"].pop(target, {}) | {key: text}
        if notes := {key: text for key, text in notes.items() if text is not None}:
            document["metadata"][target] = notes
        return self._store(document)

    def _store(self, document, manager=None):
        self.before = self.live and entry_of(self.live, old=self.before) and self.entry  # as the indexer last saw it
        if self.live and images_of(document) != self.images:
            self.health = ROLLING
            document["metadata"].pop("managedFields", None)
            document["metadata"] |= {"managedFields": [owning_images(manager, document)]} if manager else {}
        self.live, spec = document, json.dumps(document["spec"])
        self._replica_sets[spec] = self._replica_sets.pop(spec, {}) | document["metadata"]["annotations"]
        return self
