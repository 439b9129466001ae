"""A release waits for its Job, which runs once."""

import pytest

from tagwake.model.facts import FactKey, Signature
from tagwake.model.job import JobOrder, JobState, Role
from tagwake.model.names import ROLLOUT
from tagwake.model.source import SourceKey
from tagwake.rules.groups.before import is_on_record
from tagwake.rules.groups.membership import shares_of
from tests.unit.rules.groups.team import MIGRATES, Team, repository

ON_1, ON_2, ON_3 = (dict.fromkeys(("api", "worker"), version) for version in "123")


def migrating(rules=MIGRATES, **options):
    return Team(rules, **options).proves("1")


def ran(team):
    return [(team.versions[next(iter(each.images.values())).partition("@")[2]], each.attempt) for each in team.started]


def test_the_job_runs_first_with_the_versions_image_and_not_for_a_first_pin():
    team = migrating().push("2").settles()
    assert (team.running, ran(team)) == (ON_1, [("2", 1)])
    name = f"migrate-{team.digest('migrate', '2')[7:19]}-1"
    assert team.holds == [f"the Job {name} must succeed first"]
    assert not is_on_record(team.job_ends().jobs[0], [each.entry for each in team.members.values()])
    assert (team.settles().running, team.fact.state.release.job) == (ON_2, name)
    assert is_on_record(team.jobs[0], [each.entry for each in team.members.values()])


def test_it_waits_for_every_gate_and_for_its_own_repository():
    team = migrating(f"{MIGRATES}\napproval: required").push("2", "api", "worker").approves("2").settles()
    assert (ran(team), team.holds) == (
        [],
        ['the version "2" is not yet in reg.example/shop/migrate:main, for cj/migrate'],
    )
    assert ran(team.push("2", "migrate").push("3").settles()) == [("2", 1)]


def test_a_newer_version_waits_for_the_job_and_the_one_that_ran_goes_first():
    team = migrating().push("2").settles().push("3").settles()
    assert ran(team) == [("2", 1)]
    assert (team.job_ends().settles().running, ran(team)) == (ON_2, [("2", 1), ("3", 1)])


def test_a_failure_rejects_the_version_and_an_approval_tries_again():
    team = migrating().push("2").settles().job_ends(JobState.FAILED).settles()
    (hold,) = team.holds
    assert (
        f"for its log, run: kubectl logs job/{team.jobs[0].name} -n shop; to try again, run: tagwake approve group/core"
        in hold
    )
    assert [each.entry.rejects(team.jobs[0].fingerprint) for each in team.members.values()] == [True, True]
    assert ran(team.loses_the_log().settles()) == [("2", 1)]
    assert ran(team.approves("2").settles()) == [("2", 1), ("2", 2)]
    assert ran(team.job_ends(JobState.FAILED).settles()) == [("2", 1), ("2", 2)], "one approval is one try"
    assert team.approves("2").settles().job_ends().settles().running == ON_2


def test_a_failure_stays_rejected_once_its_job_is_gone():
    team = migrating().push("2").settles().job_ends(JobState.FAILED).settles()
    team.jobs.clear()
    assert (team.settles().running, ran(team)) == (ON_1, [("2", 1)])


@pytest.mark.parametrize("names", [("api",), ("api", "worker")])
def test_neither_a_way_back_nor_a_return_runs_a_job(names):
    team = migrating(names=names).releases("2")
    team.jobs.clear()
    assert team.fails("api").loses_the_log().settles().running["api"] == "1"
    assert (team.approves("2").settles().running["api"], ran(team)) == ("2", [("2", 1)])


def test_a_workload_alone_may_have_one():
    team = migrating("before: cronjob/migrate", names=("api",)).push("2").settles()
    assert (team.running, team.job_ends().settles().running) == ({"api": "1"}, {"api": "2"})


def test_now_does_not_skip_it():
    assert migrating().push("2").approves("2", "approved-now").settles().running == ON_1


def test_its_image_must_be_signed():
    team = migrating()
    team["api"].annotate(ROLLOUT, f"{MIGRATES}\nsignedBy: release")

    def sign(name, *keys):
        key = FactKey.signature(SourceKey.named(repository(name)), team.digest(name, "2"))
        team.facts.put(key, Signature(keys, {"release": "k"}))

    sign("api", "release")
    sign("migrate")
    assert team.push("2").settles().holds == [
        "for the image of cronjob/migrate, it has no cosign signature by the key release"
    ]
    assert ran(team) == []
    sign("migrate", "release")
    assert ran(team.settles()) == [("2", 1)]


def test_its_image_must_be_the_one_that_was_approved():
    team = migrating(f"{MIGRATES}\napproval: required", policy="semver:>=1.0.0", first="1.0.0")
    team.proves("1.0.0").push("1.1.0").approves("1.1.0").push("1.1.0", "migrate", content="other")
    assert (ran(team.settles()), team.holds[0].partition(";")[0]) == ([], "it needs approval")


def test_what_is_missing_holds_the_release_and_is_named():
    team = migrating().push("2")
    team.job_problem = "there is no CronJob migrate in this namespace"
    assert team.settles().holds == [f"cronjob/migrate must run first, but {team.job_problem}"]
    team.job_problem, team.cron_job = None, None
    assert "it follows no tag" in team.settles().holds[0]
    team["api"].annotate(ROLLOUT, MIGRATES.replace("migrate", "other"))
    assert (
        team.settles().fact.problem
        == "group/core can have one before, and its members name cronjob/migrate and cronjob/other"
    )
    assert (team.running, ran(team)) == (ON_1, [])


def test_a_long_name_is_shortened_and_stays_its_own():
    names = [JobOrder("shop", "m" * 51 + end, Role.BEFORE, "f" * 40, 1234567).name for end in "ab"]
    assert (len(set(names)), max(map(len, names))) == (2, 63)


def test_one_approval_covers_a_cron_job_that_is_a_member_too():
    team = migrating(f"{MIGRATES}\napproval: required")
    team.cron_job = team.add("migrate", "group: core\napproval: required", kind="CronJob")
    release = team.settles().push("2").settles().fact.offers[0].release
    by_fingerprint = {each.fingerprint: each.digest for each in release.images}
    shares = shares_of([each.entry for each in team.members.values()], release.fingerprints, [release])
    for member in team.members.values():
        for each in shares[member.entry.key]:
            member.rule(by_fingerprint[each], "approved")
    assert sorted(map(len, shares.values())) == [1, 2, 2]
    assert (ran(team.settles()), team.job_ends().settles().running) == ([("2", 1)], ON_2 | {"migrate": "2"})
