"""Promise 9, under any order of pushes, people, stale facts, lost logs and failures."""

import random

import pytest

from tagwake.model.health import HEALTHY
from tagwake.model.job import JobState
from tagwake.model.names import PAUSE_LABEL
from tagwake.model.rollout import NamespaceRules
from tagwake.rules.deciding.step import Purpose
from tagwake.rules.groups.before import is_on_record
from tests.unit.rules.groups.team import ALL, MIGRATES, Team, repository
from tests.unit.rules.story import FAILED

MOVES = 70


class Game:
    """The oracle knows only what was pushed, approved, frozen and run, and shares no rule with tagwake."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.needs_approval, policy = self.random.random() < 0.4, self.random.choice(("", "semver:>=1.0.0"))
        rules = MIGRATES + ("\napproval: required" if self.needs_approval else "")
        self.team = Team(rules, policy=policy, first="1.0.0").proves("1.0.0")
        self.pushed, self.approved = dict.fromkeys(ALL, 0), {"1.0.0"}
        self.complete, self.begun, self.migrated = {"1.0.0"}, {"1.0.0"}, {"1.0.0"}
        self.pushed_to, self.log = {}, []

    def play(self):
        moves = {self.push: 6, self.lead: 8, self.step: 12, self.hear: 8, self.become_healthy: 4, self.end_job: 4}
        moves |= {self.approve: 3, self.fail: 1, self.reject: 1, self.undo: 1, self.pause: 1, self.freeze: 1}
        moves |= {self.lose_the_log: 1, self.apply: 1, self.expire_jobs: 1}
        for move in self.random.choices(list(moves), list(moves.values()), k=MOVES):
            member = self.random.choice(list(self.team.members.values()))
            self.log.append(f"{move.__name__} {member.name}")
            move(member)

    def push(self, _):
        name = min(ALL, key=lambda each: self.pushed[each] + 1.5 * self.random.random())
        self.pushed[name] += 1
        self.team.push(version := f"1.{self.pushed[name]}.0", name)
        self.pushed_to.setdefault(version, set()).add(name)
        self.complete |= {version} if self.pushed_to[version] == set(ALL) else set()

    def lead(self, _=None):
        count = len(self.team.started)
        for order in self.team.leads().started[count:]:
            version = self._version_of(order.fingerprint)
            assert version not in self.migrated, "a migration ran twice"
            assert [each.state for each in self.team.jobs].count(JobState.RUNNING) == 1, "two Jobs ran at once"
            assert not self.team.namespace.freeze, "a Job began in a freeze"
            self._check_allowed(version)

    def hear(self, member):
        member.hears()

    def step(self, member):
        before = member.version
        update = member.takes_a_step()
        if update and member.version != before:
            assert not member.entry.is_rejected(member.images[0]), "it was given what it rejects"
            assert member.version in self.migrated, "it went before its migration"
            self._check_allowed(member.version)
            if member.version not in self.begun:
                assert (update.purpose, self.team.namespace.freeze) == (Purpose.RELEASE, None)
            self.begun.add(member.version)
        return update

    def become_healthy(self, member):
        member.becomes(HEALTHY)

    def end_job(self, _, may_fail=True):
        if self.team.jobs and (job := self.team.jobs[-1]).state is JobState.RUNNING:
            state = JobState.FAILED if may_fail and self.random.random() < 0.25 else JobState.SUCCEEDED
            self.team.job_ends(state)
            self.migrated |= {self._version_of(job.fingerprint)} if state is JobState.SUCCEEDED else set()

    def expire_jobs(self, _):
        entries = [each.entry for each in self.team.members.values()]
        self.team.jobs = [e for e in self.team.jobs if e.state is JobState.RUNNING or not is_on_record(e, entries)]

    def approve(self, _):
        self.approved.add(version := self.random.choice(sorted(self.complete)[-3:]))
        self.team.approves(version)

    def fail(self, member):
        if member.health != HEALTHY:
            member.becomes(FAILED)

    def reject(self, member):
        if member.version not in (None, "1.0.0"):
            member.rule(self.team.digest(member.name, member.version), "rejected")

    def undo(self, member):
        """Back one release, as people use it."""
        specs = list(member._replica_sets)
        if len(specs) > 1 and member.version not in (None, "1.0.0") and not member.entry.asked.paused:
            earlier = self.team.versions.get(specs[-2].partition("@")[2][:71])
            if earlier and _number(earlier) < _number(member.version):
                member.undo()

    def pause(self, member):
        member.label(PAUSE_LABEL, None if member.entry.asked.paused else "true")

    def freeze(self, _):
        self.team.namespace = NamespaceRules(freeze=None if self.team.namespace.freeze else "true")

    def lose_the_log(self, _):
        self.team.loses_the_log()

    def apply(self, member):
        if not member.entry.asked.paused:
            member.sets(f"{repository(member.name)}:{'1.0.0' if self.team.policy else 'main'}")

    def rest(self):
        """The faults stop. A freeze may stay, and nobody approves any more."""
        members = self.team.members.values()
        for member in members:
            member.label(PAUSE_LABEL, None)
        for _ in range(30):
            before = self.team.fact, list(self.team.jobs)
            self.lead()
            self.end_job(None, may_fail=False)
            if not any([self.step(each.hears()) for each in members]) and before == (self.team.fact, self.team.jobs):  # noqa: C419
                return
        raise AssertionError("it never comes to rest")

    def _version_of(self, fingerprint):
        return next(version for digest, version in self.team.versions.items() if fingerprint in digest)

    def _check_allowed(self, version):
        assert version in self.complete, "some repository lacks it"
        assert version in self.approved or not self.needs_approval, "nobody approved it"


def _number(version):
    return int(version.split(".")[1])


@pytest.mark.parametrize("first_seed", range(0, 120, 30))
def test_no_member_gets_what_another_lacks_no_job_runs_twice_and_all_end_on_one_version(first_seed):
    for seed in range(first_seed, first_seed + 30):
        game = Game(seed)
        try:
            game.play()
            game.rest()
            assert len(set(game.team.running.values())) == 1, game.team.running
        except AssertionError as error:
            error.add_note(f"seed {seed}: {', '.join(game.log)}")
            raise
