"""Helpers for tests of the pure rules."""

import cProfile
import json
import pstats
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tagwake.delivery.patch import apply_patch, build_patch
from tagwake.indexing.index import index
from tagwake.model.config import IndexerConfig
from tagwake.model.kinds import kind_of
from tagwake.model.names import APPLIED_LABELS, REVISION_LABEL
from tagwake.model.release import RegistryProblem
from tagwake.model.source import SourceKey
from tagwake.model.workload import read_workload
from tagwake.rules.deciding.blockers import NO_MEMORY
from tagwake.rules.deciding.step import Update, step
from tagwake.rules.tables.tags import TagTable
from tagwake.wire.images import read_image_event
from tools.sandbox.objects import digest, workload

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests/data"
TRIGGERS = "image.openshift.io/triggers"
R = "reg.example/shop/api"
D1, D2, D3 = map(digest, (1, 2, 3))
NO_SITE = IndexerConfig()
POLLED = IndexerConfig(polled=("*",))


def cases(name, key="name"):
    loaded = json.loads((DATA / f"cases/{name}.json").read_text())
    return pytest.mark.parametrize("case", loaded, ids=[case[key][:60] for case in loaded])


def at(seconds):
    return datetime(2025, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)


def deployment(follow=None, image="placeholder", **options):
    made = workload("web", "shop", follow, image if isinstance(image, dict) else {"web": image}, **options)
    made["metadata"]["uid"] = "u-1"
    return made


def trigger(name="web:stable", path='containers[?(@.name=="web")].image', kind="ImageStreamTag", **more):
    return {"from": {"kind": kind, "name": name}, "fieldPath": f"spec.template.spec.{path}", **more}


def indexed(document, old=None, config=NO_SITE, now=0, **options):
    kind = kind_of(document["apiVersion"], document["kind"])
    return index(kind, read_workload(document, kind.pod_spec), old, config, at(now), **options)


def entry_of(document, **options):
    return indexed(document, **options).entry


def image_event(name, image, time=None):
    if image.startswith("sha256:"):
        return read_image_event({"name": name, "image": f"{name.rpartition(':')[0]}@{image}", "time": time})
    return read_image_event({"kind": "ImageStreamTag", "name": name, "image": image, "time": time})


def registry_problem(name, message, missing=False):
    return RegistryProblem(SourceKey.named(name), message, missing)


def table(*events):
    """From (name, digest or stream image[, seconds])."""
    tags = TagTable()
    for offset, (name, image, *seconds) in enumerate(events):
        tags.observe(image_event(name, image), at(seconds[0] if seconds else offset), offset)
    return tags


def stepped(entry, tags, now=0, memory=NO_MEMORY):
    return step(entry, tags, memory, at(now))


def decide(entry, tags, now=0):
    return stepped(entry, tags, now).decisions


def react(document, tags, **options):
    """The document after tagwake has dealt with it."""
    entry = entry_of(document, **options)
    action = stepped(entry, tags, options.get("now", 0)) if entry else None
    return apply_patch(document, build_patch(entry, action.edit).operations) if isinstance(action, Update) else document


def decision(document, tags, **options):
    (only,) = decide(entry_of(document, **options), tags, options.get("now", 0))
    return only


def others_labels(document):
    """Its labels, without those by which tagwake sees an undo."""
    labels = document["metadata"].get("labels", {})
    return {key: text for key, text in labels.items() if not key.startswith((APPLIED_LABELS, REVISION_LABEL))}


def calls_of(work):
    """How many functions it calls: a measure of its cost that no busy machine changes."""
    with cProfile.Profile() as profile:
        work()
    return pstats.Stats(profile).total_calls
