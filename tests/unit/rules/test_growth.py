"""What a step costs, at one size and at ten times that."""

from tagwake.model.facts import FactKey, Facts, Proof
from tagwake.model.names import ROLLOUT
from tagwake.rules.deciding.blockers import NO_MEMORY
from tagwake.rules.deciding.step import step
from tagwake.rules.gates import after
from tagwake.rules.reasons import State
from tests.support import D1, D2, R, at, calls_of, entry_of, image_event, table
from tools.sandbox.objects import digest, workload


def gated(name, follow, image, rules):
    return entry_of(workload(name, "shop", follow, {"web": image}, annotations={ROLLOUT: rules}))


def chain(length):
    entries = [gated(f"w{n + 1}", "*", f"{R}:prod@{D1}", f"after: deploy/w{n}") for n in range(length)]
    facts = Facts()
    for entry in entries:
        facts.put(FactKey.proof(entry.key), Proof(after=tuple(after.upstreams_of(entry))))
    return entries, facts


def reasons(entries, facts):
    tags = table((f"{R}:prod", D2))
    return {step(entry, tags, NO_MEMORY, at(9), facts).decisions[0].reason for entry in entries}


def test_a_held_push_costs_each_workload_in_a_chain_the_same():
    def cost(length):
        entries, facts = chain(length)
        return calls_of(lambda: reasons(entries, facts))

    assert cost(400) < 11 * cost(40)


def test_a_long_chain_that_closes_is_a_cycle_until_it_opens_again():
    (entries, facts), first = chain(40), FactKey.proof("deployments.apps/shop/w0")
    for upstreams, reason in (((), "NOT_PROVEN"), ((entries[-1].key,), "CYCLE"), ((), "NOT_PROVEN")):
        facts.put(first, Proof(after=upstreams))
        assert reasons(entries, facts) == {after.Reasons[reason]}


def test_a_push_costs_the_same_however_many_versions_are_known():
    def cost(known):
        tags = table(*((f"{R}:1.0.{n}", digest(n)) for n in range(known)))
        entry = gated("web", "* semver:1.x", f"{R}:1.0.0@{digest(0)}", "approval: required")

        def push(*versions):
            for version in versions:
                tags.observe(image_event(f"{R}:{version}", digest(version)), at(known))
                (decision,) = step(entry, tags, NO_MEMORY, at(known)).decisions
                assert (decision.state, decision.gated.image) == (State.GATED, f"{R}:{version}@{digest(version)}")

        push("1.1.0")
        return calls_of(lambda: push("1.1.1", "1.1.2"))

    assert cost(5_000) < 1.2 * cost(500)
