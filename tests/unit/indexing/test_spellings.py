"""Annotations as people really type them: each gives the result that was meant, or a message that names the cause."""

import json

import pytest

from tagwake.annotations.overrides import parse_overrides
from tagwake.indexing.namespaces import namespace_rules
from tagwake.model.names import FOLLOW
from tagwake.model.workload import Metadata
from tagwake.rules.reasons import State
from tests.support import D1, D2, TRIGGERS, R, decide, decision, deployment, entry_of, react, table, trigger
from tests.unit.rules.gated_story import GatedStory
from tools.sandbox.objects import images_of, pod_spec

TAGS = table(("shop/web:stable", f"{R}@{D1}"), ("shop/web:latest", f"{R}@{D1}"), (f"{R}:prod", D1), (f"{R}:1.5.0", D2))
CLEAN = json.dumps([trigger()])


def annotated(text, **options):
    return deployment(annotations={TRIGGERS: text if isinstance(text, str) else json.dumps([text])}, **options)


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (CLEAN, None),
        (trigger(path="containers[0].image"), None),
        (trigger() | {"from": {"kind": "ImageStreamTag", "name": "web:stable", "namespace": "shop"}}, None),
        (json.dumps([trigger()], indent=2).replace("\n", "\r\n") + "\n", None),
        (trigger(paused=False), None),
        (trigger(pause="false"), "OpenShift ignores it"),
        (trigger(paused="false"), "OpenShift would reject"),
        (trigger("web"), "follows latest"),
        (trigger(path="containers[?(@.name='web')].image"), "OpenShift would not find"),
        (trigger(path="containers[?(@.name=='web')].image"), "OpenShift would not find"),
        (trigger(path='containers[?(@.name == "web")].image'), "OpenShift would not find"),
    ],
)
def test_it_follows(text, warning):
    assert images_of(react(annotated(text), TAGS)) == [f"{R}@{D1}"]
    assert [warning in each for each in entry_of(annotated(text)).asked.warnings] == ([True] if warning else [])


@pytest.mark.parametrize("pause", [{"paused": True}, {"paused": "true"}, {"pause": "true"}, {"Pause": True}])
def test_it_pauses(pause):
    assert decision(annotated(trigger(**pause)), TAGS).state is State.PAUSED


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (annotated(CLEAN.replace('\\"', '"')), "escape the quotes inside fieldPath"),
        (annotated(str([trigger(path="containers[0].image")])), "needs double quotes"),
        (annotated(CLEAN.replace('"from"', "\u201cfrom\u201d")), "curly quotes"),
        (annotated("\ufeff" + CLEAN), "byte order mark"),
        (deployment(f"\ufeff  web = {R}:prod"), "byte order mark"),
        (deployment("\u201c*\u201d"), "typographic quote"),
        (annotated(json.dumps(trigger())), "must be a list"),
        (annotated(trigger(paused="perhaps")), "paused: Input should be a valid boolean"),
        (annotated(trigger("shared/web:latest")), "put its namespace in from.namespace"),
        (annotated(trigger(kind="ImageStreamImage")), "use ImageStreamTag or DockerImage"),
        (annotated(trigger(), kind="CronJob"), "keeps its containers under spec.jobTemplate.spec.template.spec"),
        (deployment(f"web={R}:prod log={R}:prod"), "one rule a line"),
        (deployment(f"web={R}:prod,log={R}:prod"), "one rule a line"),
        (deployment(f"web: {R}:prod"), "as in web="),
        (deployment(f"{R}:prod"), "as in web="),
        (deployment(f"web={R}@{D1}"), "never moves"),
        (deployment(f"web={R}:1 semver:1.x"), "the policy picks the tag"),
        (deployment(f"web={R} semver:soon"), "version range"),
        (deployment(f"web={R} latest"), "is not a policy"),
        (deployment(f"web={R} regex:("), "not valid RE2"),
        (deployment(f"web={R} semver:patch"), "needs a running version"),
        (deployment(f"web={R}:prod\nweb={R}:dev"), "line 1 already has a rule"),
        (deployment(f"wbe={R}:prod"), 'the only container is "web"'),
        (deployment("*", " "), "is not an image reference"),
    ],
)
def test_it_names_the_cause(document, cause):
    found = decision(document, TAGS)
    assert found.state is State.BROKEN
    assert cause in found.message


@pytest.mark.parametrize("name", [TRIGGERS, FOLLOW])
def test_an_annotation_on_the_pod_template_is_pointed_out(name):
    document = deployment()
    document["spec"]["template"]["metadata"]["annotations"] = {name: CLEAN}
    assert "is on the pod template" in decision(document, TAGS).message


@pytest.mark.parametrize("document", [annotated("[]"), deployment(""), deployment("# later\n")])
def test_it_is_switched_off(document):
    assert entry_of(document) is None


@pytest.mark.parametrize(
    "text",
    [
        f"web={R}:prod",
        f"  web = {R}:prod \r\n\r\n",
        f"# ours\nweb={R}:prod\t# stable",
        f"web={R}:prod # \u201cstable\u201d \u2013 ours",
        f"web\u00a0=\u00a0{R}:prod",
        f"*={R}:prod",
        f"containers[0]={R}:prod",
    ],
)
def test_the_short_form(text):
    assert images_of(react(deployment(text), TAGS)) == [f"{R}:prod@{D1}"]


@pytest.mark.parametrize("text", [">=1.4 <2", ">=1.4, <2", ">= 1.4 < 2", "^1.4", "v1.x", " ~1.5 || 3", "*"])
def test_ranges(text):
    assert images_of(react(deployment(f"web={R} semver:{text}"), TAGS)) == [f"{R}:1.5.0@{D2}"]


def test_overrides_with_a_byte_order_mark_name_it():
    overrides, (problem,) = parse_overrides("\ufeff{}")
    assert (overrides, "byte order mark" in problem) == ((), True)


def test_a_star_covers_the_rest_and_leaves_a_bare_digest_alone():
    document = deployment(f"*\nb={R} semver:*", {"a": f"{R}:prod", "b": f"{R}:prod", "c": f"{R}@{D2}"})
    pod_spec(document)["initContainers"] = [{"name": "setup", "image": f"{R}:prod"}]
    assert [each.trigger.label for each in decide(entry_of(document), TAGS)] == ["setup", "a", "b"]
    assert images_of(react(document, TAGS)) == [f"{R}:prod@{D1}", f"{R}:1.5.0@{D2}", f"{R}@{D2}"]


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("tagwake.dev/rollouts", "did you mean tagwake.dev/rollout?"),
        ("Tagwake.dev/Rollout", "did you mean tagwake.dev/rollout?"),
        ("tagwake.io/rollout", "did you mean tagwake.dev/rollout?"),
        ("tagwake.dev/freeze", "it must be an annotation of a Namespace"),
        ("tagwake.dev/override", "did you mean tagwake.dev/overrides?"),
        ("tagwake.dev/onFailure", "write the rule inside tagwake.dev/rollout"),
        ("tagwake.dev/approval", "write the rule inside tagwake.dev/rollout"),
        ("tagwake.dev/paused", "it must be a label of a workload"),
    ],
)
def test_an_unknown_annotation_of_ours_holds_releases_until_it_is_mended(name, advice):
    story = GatedStory(rules=None).releases(D1).annotate(name, "x")
    assert (story.push(D2).runs, story.decision.state) == (D1, State.HELD)
    assert name in story.decision.message
    assert story.decision.message.endswith(advice)
    assert story.annotate(name, None).runs == D2


def test_an_unknown_label_of_ours_holds_releases():
    story = GatedStory(rules=None).releases(D1).label("tagwake.dev/pause", "true")
    assert story.push(D2).runs == D1
    assert story.decision.message.endswith("did you mean tagwake.dev/paused?")


@pytest.mark.parametrize("target", ["annotations", "labels"])
@pytest.mark.parametrize("name", ["tagwake.dev/frozen", "tagwake.dev/follow"])
def test_an_unknown_name_on_a_namespace_holds_its_workloads(name, target):
    story = GatedStory(rules=None).releases(D1)
    story.namespace = namespace_rules(Metadata(**{target: {name: "true"}}))
    assert story.push(D2).runs == D1
    assert f'on its Namespace, the {target[:-1]} "{name}"' in story.decision.message


def test_a_name_in_someone_elses_domain_holds_nothing():
    assert GatedStory(rules=None).releases(D1).annotate("tagwake.acme.example/owner", "shop").push(D2).runs == D2


@pytest.mark.parametrize("name", ["tagwake.dev/folow", "tagwake.io/follow"])
def test_a_misspelt_follow_is_named_though_nothing_else_is_asked_for(name):
    (problem,) = entry_of(deployment(annotations={name: "*"})).asked.problems
    assert "did you mean tagwake.dev/follow?" in problem
