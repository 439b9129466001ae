"""Which digest a version means, and where that is."""

import pytest

from tagwake.errors import BadInput
from tagwake.model.base import replace
from tagwake.model.entry import WorkloadId
from tagwake.model.kinds import kind_of
from tagwake.model.source import Source, SourceKey
from tagwake.rules.reasons import State
from tagwake.rules.tables.builds import read_document
from tagwake.status.versions import image_meant, is_abbreviation, short_version
from tagwake.status.where import places_of, services, stage_order
from tagwake.status.workload import TriggerStatus, WorkloadStatus
from tagwake_cli.render.status_table import _image_within
from tests.support import D1, D2, D3, R
from tests.unit.rules.story import prod

COMMIT = "b2b2b2b9c1d4e5f60718293a4b5c6d7e8f901234"


@pytest.mark.parametrize(
    ("typed", "version", "matches"),
    [
        ("b2b2", COMMIT, True),
        ("b2b", COMMIT, False),
        ("b2b2b2b", "sha-b2b2b2b", True),
        ("sha-b2b2", "sha-b2b2b2b", True),
        ("sha-", "sha-b2b2b2b", False),
        (COMMIT, "sha-b2b2b2b", True),
        ("b2b2b2b", "v1.4.0-3-gb2b2b2b", True),
        ("1.2", "1.20.0", False),
        ("1.2", "1.2.0", False),
        ("2b2b", COMMIT, False),
    ],
)
def test_only_a_hash_may_be_cut_short(typed, version, matches):
    assert is_abbreviation(typed, version) is matches


def test_the_very_version_wins_over_one_that_it_starts():
    assert image_meant("sha-b2b2b2b", {prod(D1): "sha-b2b2b2b", prod(D2): "sha-b2b2b2b-arm"}) == prod(D1)


@pytest.mark.parametrize(
    ("typed", "versions"),
    [(COMMIT[:7], {prod(D1): COMMIT, prod(D2): COMMIT}), (D2[7:14], {prod(D1): D2[7:47], prod(D2): ""})],
    ids=["built twice", "also the start of a digest"],
)
def test_one_that_could_mean_two_digests_is_an_error_that_lists_them(typed, versions):
    with pytest.raises(BadInput, match="could mean several digests") as raised:
        image_meant(typed, versions)
    assert (D1 in str(raised.value), D2 in str(raised.value)) == (True, True)


def test_tables_keep_the_start_of_a_hash():
    assert short_version(f"sha-{COMMIT}") == "sha-b2b2b2b9c1d4"
    assert _image_within("web:sha-b2b2b2b9c1d4@0123456789ab", 20) == "sha-b2b2b2b9c1d4"
    assert _image_within("web:sha-b2b2b2b9c1d4@0123456789ab", 12) == "b2b2b2b9c1d4"


@pytest.mark.parametrize(
    ("label", "version"), [(f'" {COMMIT} "', COMMIT), ('"a; rm -rf"', None), ('"-x"', None), ("7", None)]
)
def test_a_label_counts_only_if_it_is_safe_to_paste(label, version):
    assert (
        read_document(f'{{"config": {{"Labels": {{"org.opencontainers.image.revision": {label}}}}}}}'.encode()).revision
        == version
    )


def status(namespace, name="api", running=D1, after=(), versions=None):
    trigger = TriggerStatus(
        container="web",
        source=Source(SourceKey.named(f"{R}:prod")),
        state=State.CURRENT,
        reason="",
        message="",
        running=prod(running),
    )
    workload = WorkloadId(kind_of("apps/v1", "Deployment"), namespace, name)
    return WorkloadStatus(
        workload, None, (trigger,), after=tuple(f"deployments.apps/{each}" for each in after), versions=versions or {}
    )


def test_stages_are_ordered_by_after_and_a_cycle_loses_none():
    statuses = [status("prod", after=["staging/api"]), status("staging", after=["test/api"]), status("test")]
    assert stage_order(statuses) == ["test", "staging", "prod"]
    statuses[2] = status("test", after=["prod/api"])
    assert stage_order(statuses) == ["prod", "staging", "test"]


def test_a_promotion_under_another_name_is_one_service_and_none_hides_another():
    statuses = [
        status("dev"),
        status("prod", "api-live", after=["dev/api"]),
        status("prod", "api-eu", after=["dev/api"]),
    ]
    board = {name: [each.workload.name for each in stages.values()] for name, stages in services(statuses).items()}
    assert board == {"deploy/api": ["api", "api-live"], "deploy/api-eu": ["api-eu"]}


def test_a_version_is_found_by_its_digest_where_its_label_was_not_read():
    labelled = status("prod", versions={prod(D1): COMMIT})
    waiting = replace(
        labelled, triggers=(replace(labelled.triggers[0], running=prod(D2), next=prod(D1), state=State.PAUSED),)
    )
    places = places_of("b2b2b2b", [status("dev"), waiting, status("other", running=D3)])
    assert [(each.workload.namespace, each.presence, each.version) for each in places] == [
        ("dev", "runs", COMMIT),
        ("prod", "waits", COMMIT),
    ]


def test_a_first_pin_has_replaced_no_release():
    pinned = status("prod", versions={prod(D1): "prod", f"{R}:prod": "prod"})
    pinned = replace(pinned, triggers=(replace(pinned.triggers[0], previous=f"{R}:prod"),))
    assert [each.presence for each in places_of("prod", [pinned])] == ["runs"]
