"""A group's life without a server: the real indexing, plan, step and patch. Health and Jobs' ends are given."""

import copy

from tagwake.delivery.patch import apply_patch
from tagwake.model.base import replace
from tagwake.model.facts import FactKey, Facts
from tagwake.model.health import HEALTHY, ROLLING
from tagwake.model.job import CronJobRuns, JobRun, JobState
from tagwake.model.labels import Verdict, verdict_text
from tagwake.model.rollout import NamespaceRules
from tagwake.model.source import SourceKey
from tagwake.rules.deciding.step import Update
from tagwake.rules.groups import GroupInputs, RevisionLabel, cron_jobs_named
from tagwake.rules.groups.membership import last_group
from tagwake.rules.groups.plan import plan
from tagwake.rules.releases.memory import as_remembered
from tagwake.rules.tables.moves import after_release
from tagwake.rules.tables.tags import TagTable
from tagwake.wire.facts import decode_fact, encode_fact
from tests.support import at, entry_of, image_event
from tests.unit.rules.gated_story import GatedStory
from tests.unit.rules.story import FAILED, verdict_label
from tools.sandbox.objects import digest, workload

RULES = "group: core\nonFailure: rollback"
MIGRATES = f"{RULES}\nbefore: cronjob/migrate"
ALL = ("api", "worker", "migrate")


def repository(name):
    return f"reg.example/shop/{name}"


class Member(GatedStory):
    """Its reactor has the team's tags, and the facts as of its last `hears`."""

    def __init__(self, team, name, rules, image, follow, kind="Deployment"):
        self.team, self.name, self.patches, self._replica_sets = team, name, [], {}
        self.live, self.health, self.before, self.facts = None, ROLLING, None, Facts()
        notes = {"tagwake.dev/rollout": rules} if rules else {}
        images = image if isinstance(image, dict) else {name: image}
        self.manifest = workload(name, "shop", follow, images, kind=kind, annotations=notes)
        self.manifest["metadata"]["uid"] = f"uid-{name}"
        self._store(copy.deepcopy(self.manifest))

    tags = property(lambda self: self.team.tags)
    now = property(lambda self: self.team.now)
    namespace = property(lambda self: self.team.namespace)

    @property
    def version(self):
        return self.team.versions.get(self.images[0].partition("@")[2])

    def hears(self):
        self.facts = Facts(dict(self.team.facts.known))
        return self

    def takes_a_step(self):
        """Returns the update, if there was one."""
        if isinstance(action := self.action, Update):
            self._store(apply_patch(self.live, self.patch.operations))
            return action
        return None

    def rule(self, content, verdict):
        self.team.now += 2
        return self.label(verdict_label(content), verdict_text(Verdict(verdict), at(self.now)))


class Team:
    """Each member follows `main` in a repository of its own name, or with a policy that repository's tags."""

    def __init__(self, rules=RULES, names=("api", "worker"), policy="", first="1"):
        self.tags, self.facts, self.namespace, self.now = TagTable(), Facts(), NamespaceRules(), 0
        self.policy, self.rules, self.members = policy, rules, {}
        self.versions, self.labels, self.jobs, self.started, self.job_problem = {}, {}, [], [], None
        self.cron_job = self._new("migrate", None, kind="CronJob")
        for name in names:
            self.add(name, first=first)

    def __getitem__(self, name):
        return self.members[name]

    def add(self, name, rules=None, first="1", **options):
        self.members[name] = self._new(name, rules or self.rules, first, **options)
        return self.members[name]

    def _new(self, name, rules, first="1", image=None, follow=None, **options):
        source = f"{repository(name)} {self.policy}" if self.policy else f"{repository(name)}:main"
        bare = f"{repository(name)}:{first if self.policy else 'main'}"
        return Member(self, name, rules, image or bare, follow or f"{name}={source}", **options)

    @property
    def running(self):
        return {name: each.version for name, each in self.members.items()}

    @property
    def fact(self):
        return self.facts.group(self._group.key)

    @property
    def holds(self):
        """The messages of the version that is nearest to passing."""
        return [each.message for each in self.fact.offers[0].holds] if self.fact.offers else []

    @property
    def _group(self):
        return next(filter(None, (last_group(each.entry) for each in self.members.values())))

    def digest(self, name, version):
        return digest((name, version))

    def push(self, version, *names, content=None, label=None):
        """`content` is the version whose digest it keeps."""
        for name in names or dict.fromkeys((*ALL, *self.members)):
            self.now += 1
            pushed, tag = (
                self.digest(name, content or version),
                f"{repository(name)}:{version if self.policy else 'main'}",
            )
            self.versions.setdefault(pushed, version)
            self.labels[pushed] = version if label is None else label
            self.observe(tag, pushed)
        return self

    def observe(self, tag, pushed, time=None):
        self.tags.observe(image_event(tag, pushed, time), at(self.now), self.now)
        source = SourceKey.named(tag)
        self.facts.put(FactKey.moves(source), after_release(self.facts.moves(source), self.tags.latest(source)))

    def leads(self):
        """One round of the leader's. Its fact goes through the topic's form."""
        entries = [as_remembered(each.entry) for each in self.members.values()]
        planned = plan(
            GroupInputs(
                group=self._group,
                members=[each for each in entries if last_group(each) == self._group],
                tags=self.tags,
                facts=self.facts,
                now=at(self.now),
                revision_of=lambda _, release: RevisionLabel(self.labels.get(release.digest)),
                cron_job=entry_of(self.cron_job.live) if self.cron_job and cron_jobs_named(entries) else None,
                jobs=CronJobRuns(tuple(self.jobs), self.job_problem),
            )
        )
        key = FactKey.group(self._group.key)
        self.facts.put(key, decode_fact(key, encode_fact(key, planned.group)))
        assert self.facts.known[key] == planned.group
        if (order := planned.order) and all(each.name != order.name for each in self.jobs):
            self.jobs.append(JobRun("shop", order.name, order.fingerprint, order.attempt, at(self.now)))
            self.started.append(order)
        return self

    def settles(self):
        """Until nobody has anything left to do."""
        for _ in range(12):
            before = self.fact
            self.leads()
            if not any([each.hears().takes_a_step() for each in self.members.values()]) and before == self.fact:  # noqa: C419
                return self
        raise AssertionError("it never comes to rest")

    def becomes_healthy(self, *names):
        for name in names or self.members:
            self[name].becomes(HEALTHY)
        return self.settles()

    def job_ends(self, state=JobState.SUCCEEDED):
        self.now += 2
        self.jobs[-1] = replace(self.jobs[-1], state=state, ended=at(self.now), cause="BackoffLimitExceeded")
        return self

    def releases(self, version):
        self.push(version).settles()
        if self.jobs and self.jobs[-1].state is JobState.RUNNING:
            self.job_ends().settles()
        return self

    def proves(self, *versions):
        for version in versions:
            self.releases(version).becomes_healthy()
        return self

    def fails(self, name):
        self[name].becomes(FAILED)
        return self.settles()

    def approves(self, version, verdict="approved"):
        """As an Approval of the group does."""
        for name, member in self.members.items():
            for other in dict.fromkeys((name, *ALL)):
                if other in (name, "migrate") or verdict_label(self.digest(other, version)) in member.labels:
                    member.rule(self.digest(other, version), verdict)
        return self

    def loses_the_log(self):
        """Polls then find each tag where it is now."""
        newest, self.tags, self.facts = list(self.tags), TagTable(), Facts()
        for each in newest:
            self.now += 1
            self.observe(each.source.name, each.digest)
        return self
