"""A group moves as one."""

import pytest

from tagwake.delivery.patch import apply_patch, build_patch
from tagwake.model.health import Health, HealthState
from tagwake.model.job import JobState
from tagwake.model.labels import fingerprint_of
from tagwake.model.names import PAUSE_LABEL, ROLLOUT
from tagwake.model.rollout import NamespaceRules
from tagwake.rules.deciding.members import is_settled
from tagwake.rules.facts.proofs import after_entry
from tagwake.rules.reasons import State
from tagwake.rules.recovery.destination import find_destination
from tagwake.rules.releases.group import group_containers, group_state
from tests.support import at, calls_of
from tests.unit.rules.groups.team import MIGRATES, RULES, Team, repository
from tests.unit.rules.story import FAILED

SEMVER = "semver:>=1.0.0"
UNPROVEN = Health(HealthState.UNPROVEN, "there is no health rule for a CronJob")
APPROVED = f"{RULES}\napproval: required"


def on(version, *names):
    return dict.fromkeys(names or ("api", "worker"), version)


def digits(team, name, version):
    return fingerprint_of(f"@{team.digest(name, version)}")


def rolls_back(member):
    """As `tagwake rollback` does it."""
    entry = member.entry
    edit = find_destination(entry, group_containers(entry)).edit(entry, (), at(member.now), pauses=True)
    member._store(apply_patch(member.live, build_patch(entry, edit).operations))


def test_no_member_gets_a_version_that_another_lacks():
    team = Team().proves("1").push("2", "api").settles()
    assert team.running == on("1")
    assert team["api"].decision.message.endswith(
        'is held: the version "2" is not yet in reg.example/shop/worker:main, for deploy/worker'
    )
    assert team["worker"].decision.state is State.CURRENT
    assert team.push("2", "worker").settles().running == on("2")


def test_the_newest_version_that_all_have_rolls_though_one_tag_has_moved_on():
    assert Team().proves("1").push("2").push("3", "api").settles().running == on("2")


def test_under_a_policy_the_tag_is_the_version():
    team = Team(policy=SEMVER, first="1.0.0").proves("1.0.0").push("1.1.0").push("1.2.0", "api").settles()
    assert team.running == on("1.1.0")


def test_members_of_one_tag_need_no_label():
    team = Team(names=())
    for name in ("api", "worker"):
        team.add(name, image=f"{repository('api')}:main", follow="*")
    for version in "12":
        team.push(version, "api", label="").settles().becomes_healthy()
    assert (team.running, team.fact.state.release.digest) == (on("2"), team.digest("api", "2"))


@pytest.mark.parametrize(("label", "cause"), [("", "has none;"), ("1", 'repeats "1", so it never rolls;')])
def test_several_fixed_tags_need_a_revision_that_changes(label, cause):
    team = Team().proves("1").push("2", label=label).settles()
    assert (team.running, team["worker"].decision.state) == (on("1"), State.BROKEN)
    assert cause in team["worker"].decision.message
    assert team.push("3").settles().running == on("3")


@pytest.mark.parametrize("rebuilt", [("api",), ("api", "worker", "migrate")])
def test_a_rebuild_never_rolls_or_migrates_while_the_next_commit_arrives(rebuilt):
    team = Team(MIGRATES).proves("1", "2").push("again", *rebuilt, label="2").settles()
    for name in ("migrate", "worker", "api"):
        assert (team.running, len(team.started)) == (on("2"), 1)
        team.push("3", name).settles()
    assert (team.job_ends().settles().running, len(team.started)) == (on("3"), 2)


def test_a_rebuild_lifts_no_rejection_and_a_held_commit_keeps_its_first_build():
    team = Team(MIGRATES).proves("1").push("2").settles().job_ends(JobState.FAILED).settles()
    assert len(team.push("again", "migrate", label="2").push("3", "migrate").settles().started) == 1
    team = Team(APPROVED).proves("1").push("2").push("again", label="2").push("3")
    assert team.approves("2").settles().running == on("2")


def test_a_group_that_is_paused_whole_has_one_command_to_resume():
    team = Team().proves("1")
    for member in team.members.values():
        member.label(PAUSE_LABEL, "true")
    assert team.push("2").settles().holds == [
        "group/core is paused; to lift that, run: tagwake resume group/core -n shop"
    ]


def test_a_label_that_is_not_read_yet_holds():
    team = Team().proves("1").push("2")
    del team.labels[team.digest("api", "2")]
    assert team.settles().running == on("1")
    assert "has yet to be read" in team["api"].decision.message


def test_a_gate_of_one_member_holds_all():
    team = Team().proves("1")
    team["worker"].annotate(ROLLOUT, f"{RULES}\nminAge: 1h")
    assert team.push("2").settles().running == on("1")
    assert team["api"].decision.gated.rolls_at == at(team.now - 1 + 3600)
    team.now += 3600
    assert team.settles().running == on("2")


def test_first_pins_pass_the_gates_and_then_one_command_approves_all():
    team = Team(APPROVED).proves("1").push("2").settles()
    assert team.running == on("1")
    assert team.holds == [
        f"it needs approval; run: tagwake approve group/core -n shop {team.fact.offers[0].release.digest}"
    ]
    team["api"].rule(team.digest("api", "2"), "approved")
    assert team.settles().running == on("1")
    assert team.push("3").approves("2").settles().running == on("2")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda member: member.label(PAUSE_LABEL, "true"), "deploy/worker is paused"),
        (lambda member: member.annotate(ROLLOUT, f"{RULES}\nsoak: long"), "deploy/worker must be mended first"),
        (lambda member: member.annotate("tagwake.dev/folow", "*"), "deploy/worker must be mended first"),
    ],
)
def test_a_paused_or_broken_member_holds_releases_and_is_named_and_holds_no_way_back(change, words):
    team = Team(names=("api", "worker", "mail")).proves("1").releases("2")
    change(team["worker"])
    assert team.push("3").settles().running == on("2", *team.members)
    assert words in team["api"].decision.message
    assert team.fails("api").running == {"api": "1", "worker": "2", "mail": "1"}
    team["worker"].label(PAUSE_LABEL, None).annotate(ROLLOUT, RULES).annotate("tagwake.dev/folow", None)
    assert team.settles().running == on("3", *team.members)


def test_one_failure_takes_all_back_and_is_rejected_for_all():
    team = Team().proves("1").releases("2").becomes_healthy("api").fails("worker")
    assert team.running == on("1")
    assert [each.entry.rejects(digits(team, "worker", "2")) for each in team.members.values()] == [True, True]
    assert team["api"].decision.message.startswith("2 is rejected for group/core; push another version, or run:")
    assert team.loses_the_log().settles().running == on("1")
    assert team.approves("2").settles().running == on("2")


def test_the_way_back_is_to_what_all_have_proven():
    team = Team().proves("1").releases("2").becomes_healthy("api").releases("3")
    team["api"].becomes(team["worker"].health).hears()
    assert team.fails("api").running == on("1")


def test_a_fix_of_one_member_is_not_kept_out_by_the_others_unchanged_digests():
    team = Team(policy=SEMVER, first="1.0.0").proves("1.0.0").releases("1.1.0").fails("worker")
    team.push("1.1.1", "worker").push("1.1.1", "api", content="1.1.0").settles()
    assert [each.images[0].partition("@")[0].rpartition(":")[2] for each in team.members.values()] == ["1.1.1"] * 2


@pytest.mark.parametrize(
    "act", [lambda team: team["api"].undo(), lambda team: team["api"].rule(team.digest("api", "2"), "rejected")]
)
def test_an_undo_or_a_rejection_on_one_member_acts_on_all(act):
    team = Team().proves("1", "2")
    act(team)
    assert team.settles().running == on("1")
    assert team.push("3").settles().running == on("3")


def test_a_rollback_of_one_member_takes_all_back_until_it_is_resumed():
    team = Team().proves("1", "2")
    rolls_back(team["api"])
    assert team.settles().running == on("1")
    team["api"].label(PAUSE_LABEL, None)
    assert team.settles().running == on("2")


def test_with_no_proven_version_each_goes_back_to_what_it_had():
    team = Team().push("1").settles().releases("2")
    team["api"].rule(team.digest("api", "2"), "rejected")
    assert team.settles().running == on("1")


def test_a_lost_log_cannot_split_a_group():
    team = Team(APPROVED).proves("1").push("2").approves("2").leads()
    assert team["api"].hears().takes_a_step()
    assert team.push("3").loses_the_log().settles().running == on("2")


def test_a_freeze_stops_a_release_that_nobody_has_and_not_one_that_has_begun():
    team = Team().proves("1").push("2").leads()
    team.namespace = NamespaceRules(freeze="true")
    assert not team["api"].hears().takes_a_step(), "its own gates count, though the fact is older than the freeze"
    team.namespace = NamespaceRules()
    assert team["api"].takes_a_step()
    team.namespace = NamespaceRules(freeze="true")
    assert team.push("3").settles().running == on("2")


def test_a_member_that_has_not_caught_up_holds_the_next_version():
    team = Team().proves("1").push("2").leads()
    team["api"].hears().takes_a_step()
    assert team.push("3").leads().holds == ["deploy/worker has yet to get 2, which the others have"]


def test_a_newcomer_joins_at_the_present_version_without_an_approval():
    team = Team(APPROVED).proves("1").push("1", "mail").push("2").push("2", "mail").settles()
    team.add("mail")
    assert team.settles().running == on("1", *team.members)
    assert not team.fact.state.is_proven, "until the newcomer is healthy"
    assert team.becomes_healthy().fact.state.is_proven


def test_a_newcomer_whose_repository_lacks_the_present_version_joins_at_the_next():
    team = Team().proves("1").push("2", "mail")
    team.add("mail")
    assert team.settles().running == on("1") | {"mail": None}
    assert team.push("3").settles().running == on("3", *team.members)


def test_a_sidecar_goes_by_itself_and_other_containers_of_the_repository_go_with_the_group():
    team = Team(names=("worker",))
    images = {
        "api": f"{repository('api')}:main",
        "cron": f"{repository('api')}:main",
        "proxy": f"{repository('proxy')}:main",
    }
    api = team.add("api", image=images, follow="*")
    team.push("1", "proxy").proves("1").push("2", "api", "proxy").settles()
    assert [team.versions[image.partition("@")[2]] for image in api.images] == ["1", "1", "2"]


def test_a_bare_tag_that_is_applied_is_set_back_to_the_groups_version():
    team = Team().proves("1").push("2", "api").settles()
    team["api"].is_replaced()
    assert team.settles().running == on("1")
    team["api"].sets(f"{repository('api')}:main")
    assert team.settles().running == on("1")


def test_a_member_proves_only_what_its_whole_group_has():
    team = Team().proves("1").releases("2").becomes_healthy("api")
    proof = after_entry(None, team["api"].entry)
    assert (digits(team, "api", "2") in proof.proven, proof.group) == (False, "core")
    proof = after_entry(proof, team.becomes_healthy()["api"].entry)
    assert {digits(team, "api", "2"), digits(team, "worker", "2")} <= set(proof.proven)
    team["worker"].undo()
    assert digits(team, "api", "2") in after_entry(proof, team.settles()["api"].entry).withdrawn


def test_a_member_with_no_health_does_not_keep_a_version_from_being_proven():
    team = Team()
    team.add("report", kind="CronJob")
    team.releases("1")["report"].becomes(UNPROVEN)
    assert team.becomes_healthy("api", "worker").fact.state.is_proven
    assert digits(team, "report", "1") in after_entry(None, team["report"].entry).proven


def test_a_group_of_one_is_just_a_workload():
    team = Team(names=("api",))
    for version in "12":
        team.push(version, label="").settles().becomes_healthy()
    assert team.push("3", label="").settles().fails("api").running == {"api": "2"}


def test_one_that_leaves_goes_by_itself():
    team = Team().proves("1")
    team["api"].annotate(ROLLOUT, "onFailure: rollback")
    assert team.push("2", "api").settles().running == {"api": "2", "worker": "1"}
    assert group_state(team["api"].entry) is None


def test_a_plan_costs_no_more_than_its_members():
    def cost(size):
        team = Team(names=())
        for number in range(size):
            team.add(f"web-{number}", image=f"{repository('api')}:main", follow="*")
        team.push("1", "api").settles().push("2", "api")
        return calls_of(team.leads)

    assert cost(50) < 11 * cost(5)


def test_a_member_is_settled_only_while_its_group_asks_nothing_of_it():
    def settled():
        return [is_settled(each.entry, team.facts) for each in team.members.values()]

    team = Team().proves("1").push("2", "api").leads()
    assert settled() == [True, True]
    team.push("2", "worker").leads()["api"].hears().takes_a_step()
    assert settled() == [True, False]
    team.settles()["worker"].becomes(FAILED).takes_a_step()
    team.leads()
    assert settled() == [False, False]
