"""The table of transitions in `rules/releases/__init__.py`, a test for each row."""

import re
from pathlib import Path

import pytest

from tagwake.model.labels import fingerprint_of
from tagwake.model.stamp import Phase
from tagwake.rules.releases.transitions import go_back
from tagwake.wire.stamp import format_stamp, parse_stamp
from tests.support import D1, D2, D3, R
from tests.unit.rules.story import Story, prod

ROOT = Path(__file__).parents[4]
SIDECAR = f"{R}-proxy:prod"


def phases(stamp):
    assert parse_stamp(format_stamp(stamp)) == stamp
    return [applied.phase for applied in stamp.values()]


def phase(story):
    (only,) = phases(story.entry.observed.stamp)
    return only


def two_on_trial():
    story = Story(f"web={R}:prod\nproxy={SIDECAR}", {"web": "placeholder", "proxy": "placeholder"})
    return story.push(D1, SIDECAR).proves(D1).push(D3, SIDECAR).releases(D2)


def test_a_release_under_rules_is_on_trial():
    assert phase(Story().proves(D1).releases(D2)) is Phase.ON_TRIAL


@pytest.mark.parametrize("options", [{"rules": None}, {"images": f"{R}:prod"}])
def test_a_release_without_rules_and_a_first_pin_are_only_applied(options):
    assert phase(Story(**options).releases(D1)) is Phase.APPLIED


def test_a_set_back_keeps_the_phase():
    story = Story().proves(D1).releases(D2).sets("placeholder").reacts()
    assert (story.images, phase(story)) == ([prod(D2)], Phase.ON_TRIAL)


def test_health_proves_a_release():
    assert phase(Story().proves(D1)) is Phase.PROVEN


def test_a_failure_restores_the_healthy_image():
    story = Story().proves(D1).fails(D2)
    assert (story.images, phase(story)) == ([prod(D1)], Phase.RESTORED)


def test_an_undo_is_a_way_back():
    story = Story().proves(D1).proves(D2).undo().reacts()
    assert (story.images, phase(story), story.rejected) == ([prod(D1)], Phase.RESTORED, {D2})


def test_one_container_goes_back_alone_and_the_others_trial_ends():
    entry = two_on_trial().entry
    web, proxy = entry.observed.images
    edit = go_back(entry, {web: prod(D1)}, {})
    assert (edit.images, phases(edit.stamp)) == ({web: prod(D1)}, [Phase.RESTORED, Phase.APPLIED])
    assert edit.stamp["web"].rolled_back_from == fingerprint_of(prod(D2))
    assert (edit.stamp["proxy"].image, edit.stamp["proxy"].rolled_back_from) == (entry.image(proxy), None)


def test_only_the_releases_package_looks_inside_the_stamp():
    sources = [*ROOT.glob("src/**/*.py"), *ROOT.glob("services/**/*.py")]
    looks_inside = re.compile(r"observed\.stamp[.\[]|(?<!self)\._record\b")
    found = {each.parent.name for each in sources if looks_inside.search(each.read_text())}
    assert found == {"releases"}
