"""Tags. The first line is a reference, a range or a policy, the second a running tag, and the rest are on offer."""

from itertools import combinations

from tagwake.model.reference import TAG, is_image_tag, parse_reference, same_image
from tagwake.model.source import REGISTRY, SourceKey
from tagwake.rules.policies import by_arrival, make_policy, pick
from tagwake.rules.policies.ranges import parse_range
from tagwake.rules.policies.versions import Version, read_version
from tools.fuzz.cases import cases, strings_in
from tools.fuzz.messages import accepted, check_message

_MOST = 12  # tags, since each pair is compared


def seeds() -> list[str]:
    picks = ["\n".join([case["rule"], case["running"] or "", *case["tags"]]) for case in cases("tags")]
    texts = strings_in(
        "rules/deciding/test_policy.py", "rules/deciding/test_versions.py", "rules/tables/test_arrivals.py"
    )
    rules = [f"{text}\n1.2.3\n1.2.4\n2.0.0-rc.1\nmain-7\nsha-3f2a1bc" for text in texts]
    return picks + rules + [case["input"] for case in cases("references")]


def check(text: str) -> bool:
    first, *rest = text.split("\n")[: _MOST + 2]
    # Only a valid tag reaches a policy: a container's comes from a reference, and a registry's are filtered.
    tags = [line for line in rest if TAG.fullmatch(line)]
    running = tuple(line for line in rest[:1] if line in tags)
    versions = [version for tag in tags if (version := read_version(tag))]
    return any([_check_reference(first), _check_range(first, versions), _check_policy(first, running, tags)])


def _check_reference(text: str) -> bool:
    reference = accepted(parse_reference, text)
    if reference is None:
        return False
    suffix = (f":{reference.tag}" if reference.tag else "") + (f"@{reference.digest}" if reference.digest else "")
    assert reference.spelling + suffix == text
    assert parse_reference(reference.repository + suffix).repository == reference.repository
    assert same_image(text, reference.repository + suffix)
    key = SourceKey(REGISTRY, reference.repository, reference.tag or "")
    assert SourceKey.parse(str(key)) == key
    return True


def _check_range(text: str, versions: list[Version]) -> bool:
    whole = accepted(parse_range, text)
    if whole is None:
        return False
    alternatives = [parse_range(each) for each in text.split("||")]
    for version in versions:
        assert whole.admits(version) == any(each.admits(version) for each in alternatives)
    for one, other in combinations(versions, 2):
        assert one.order != other.order or whole.admits(one) == whole.admits(other)
    return True


def _check_policy(text: str, running: tuple[str, ...], tags: list[str]) -> bool:
    policy = accepted(make_policy, text, running)
    assert by_arrival(text) == (policy if policy and policy.goes_by_arrival else None)
    if policy is None:
        return False
    for message in (str(policy), *policy.warnings(), *(miss.cause for miss in policy.near_misses())):
        check_message(message)

    ranks = {tag: rank for tag in tags if is_image_tag(tag) and (rank := policy.rank(tag)) is not None}
    for tag, rank in ranks.items():
        assert policy.rank_running(tag) == rank
        assert not policy.excludes(tag)
    if obstacle := policy.obstacle():
        check_message(obstacle)
        assert not ranks

    best = pick(policy, tags)
    assert best == pick(policy, reversed(tags))
    assert (best is None) == (not ranks)
    if best:
        assert all(rank <= ranks[best] for rank in ranks.values())
        # The tag table takes one new tag at a time, and must end where a whole list would.
        assert all(pick(policy, [tag, best]) == best for tag in tags)
        # Once it runs its pick, a workload has no reason to go back to a tag that it passed over.
        if not policy.goes_by_arrival and running and (then := accepted(make_policy, text, (best,))):
            again = pick(then, ranks)
            assert again in (best, None) or ranks[again] >= ranks[best], (best, again)
    return True
