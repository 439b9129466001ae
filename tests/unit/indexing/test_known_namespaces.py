import pytest

from tagwake.indexing.index import index_namespace
from tagwake.indexing.namespaces import ALL, KnownNamespaces
from tagwake.model.rollout import NO_NAMESPACE_RULES, NamespaceRules
from tests.support import at
from tests.unit.rules.health.support import Court, counts, pod

FROZEN = NamespaceRules(freeze="{}")


@pytest.mark.parametrize("scope", [ALL, "shop"])
def test_a_leader_that_may_not_read_holds_where_the_last_one_saw_rules(scope):
    known = KnownNamespaces(required=False)
    known.inherit("shop", FROZEN)
    known.forbidden(scope)
    held = known.rules("shop")
    assert (held.freeze, "may no longer read" in held.problem) == ("{}", True)

    successor = KnownNamespaces(required=False)
    successor.inherit("shop", held)
    successor.forbidden(scope)
    assert successor.rules("shop") == held
    assert successor.put("shop", NO_NAMESPACE_RULES)
    assert successor.rules("shop") == NO_NAMESPACE_RULES


def test_what_only_the_flag_held_goes_once_the_flag_is_gone():
    strict, lenient = KnownNamespaces(required=True), KnownNamespaces(required=False)
    strict.forbidden(ALL)
    assert "--no-require-namespace-rules" in strict.rules("shop").problem
    lenient.inherit("shop", strict.rules("shop"))
    lenient.forbidden(ALL)
    assert lenient.rules("shop") == NO_NAMESPACE_RULES


def test_a_namespace_that_a_list_lacks_is_unknown_again():
    known = KnownNamespaces(required=False)
    known.put("shop", NO_NAMESPACE_RULES)
    known.listed(ALL, ())
    assert "not been read" in known.rules("shop").problem
    assert known.rules("") == NO_NAMESPACE_RULES


def under(court, rollout):
    court.entry = index_namespace(court.entry, NamespaceRules(rollout), at(0), court.trials).entry


@pytest.mark.parametrize(
    ("first", "then", "seconds", "before", "after"),
    [
        ("soak: 10m", "soak: 1m", 60, "soaking", "healthy"),
        ("soak: 10m", "soak: 1h", 3600, "soaking", "healthy"),
        ("soak: 10m", "saok: 1m", 600, "soaking", "healthy"),
        ("deadline: 10m", "deadline: 1m", 60, "rolling", "failed"),
        ("deadline: 10m", "deadline: 1h", 3600, "rolling", "failed"),
    ],
)
def test_a_running_trial_takes_its_namespaces_new_rules_unless_they_are_broken(first, then, seconds, before, after):
    court = Court([pod(ready=before == "soaking")])
    court.sees(counts(2, 1, 1))
    under(court, first)
    court.sees(counts(1, 1, 1) if before == "soaking" else counts(2, 1, 1))
    under(court, then)
    assert (court.waits(seconds - 1), court.waits(1)) == (before, after)


def test_a_namespace_that_is_out_of_sight_cuts_no_soak_short_after_a_takeover():
    court = Court([pod(ready=True)], rules="soak: 10m")
    court.sees(counts(1, 1, 1))
    court.entry = index_namespace(court.entry, NamespaceRules(problem="it may not be read"), at(0), court.trials).entry
    court.restarts()
    court.sees(counts(1, 1, 1))
    assert (court.waits(599), court.waits(1)) == ("soaking", "healthy")
