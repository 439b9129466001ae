"""History matches the writes, and the receiver gets all of it.

Nothing may be invented or told twice, whatever the faults. What must be there is narrower, since an indexer that was
not looking sees only where a workload has got to. So for each round, a workload that followed the same tags all through
it must have its last change told, its last but one if both were releases, and its new verdicts.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from tools.chaos.checker.findings import Findings
from tools.chaos.checker.record import Author, Loss, Record
from tools.chaos.checker.states import State
from tools.chaos.checker.writes import Life, Move, Write
from tools.sandbox.cluster import Json


def judge_history(record: Record, lives: Mapping[str, Life], found: Findings) -> None:
    """Each outcome must be of something that happened. Changes of images must also come in order, and once."""
    for uid, outcomes in _by_workload([each for round in record.rounds for each in round.outcomes]).items():
        if uid not in lives:
            found.violations.append(("invented outcome", f"{outcomes[0]['subject']} never had the uid {uid}"))
            continue
        states, places = lives[uid].states, dict[str, int]()
        for outcome in outcomes:
            kind, data = _kind(outcome), outcome["data"]
            if kind == "gated":
                found.counts[f"holds told: {data['gate']}"] += 1
            elif (is_true := _is_true(kind, data, states, places)) is not None:
                found.counts["outcomes matched to writes"] += is_true
                if not is_true:
                    detail = f"{outcome['id']} says {kind}, from {data['before']} to {data['after']}"
                    found.violation("invented outcome", states[-1], detail)


def missing_outcomes(record: Record, lives: Mapping[str, Life]) -> Findings:
    """Of the last round. They are violations only if they never come."""
    found, round = Findings(), record.rounds[-1]
    if Loss.TOPIC not in round.losses:
        found.counts["outcomes looked for at the receiver"] += len(round.outcomes)
        unsent = (each for each in round.outcomes if each["id"] not in record.received)
        found.violations += [("lost notification", f"{each['subject']}: {each['id']}") for each in unsent]
    if round.losses:
        return found
    outcomes = _by_workload([each for round in record.rounds[-2:] for each in round.outcomes])
    for state in record.live.values():
        life = lives[state.uid]
        writes = [each for each in life.writes if each.after.version > round.start]
        if not writes or life.states[0].version > round.start:
            continue
        if state.follows and all(each.before.follows == state.follows for each in writes):
            told = {news for each in outcomes[state.uid] for news in _news(each)}
            for news in _due(writes, state):
                found.counts["changes looked for in history"] += 1
                if news not in told:
                    found.violation("lost outcome", state, " ".join(news))
    return found


def _is_true(kind: str, data: Json, states: Sequence[State], places: dict[str, int]) -> bool | None:
    """None for the kinds that are not judged."""
    if data.get("how") == "unseen":
        return _left_and_came_back(data["after"], states, places)
    if kind in ("updated", "rolledback"):
        return _is_next_change(data, states, places)
    if kind in ("approved", "rejected"):
        return any(each.verdicts.get(data["fingerprint"], "").startswith(kind) for each in states)
    if kind == "healthy":
        return any(each.is_complete and data["after"].items() <= each.images.items() for each in states)
    if kind in ("paused", "resumed"):
        return any(each.is_paused for each in states)
    return None


def _left_and_came_back(images: Mapping[str, str], states: Sequence[State], places: dict[str, int]) -> bool:
    """Whether some container went to another image and back, past where history has got."""
    for container, image in images.items():
        had = [each.images[container] for each in states]
        away = (n for n in range(places.get(container, 0), len(had)) if had[n] != image)
        with contextlib.suppress(ValueError):
            places[container] = had.index(image, next(away, len(had)))
            return True
    return False


def _is_next_change(data: Json, states: Sequence[State], places: dict[str, int]) -> bool:
    """`places` says how far history has got in each container's states, and is moved on."""
    has_news = False
    for container, new in data["after"].items():
        if (old := data["before"].get(container, new)) != new:
            place = places.get(container, 0)
            if (reached := _place_of_change([each.images[container] for each in states], old, new, place)) is None:
                return False
            has_news |= reached > place
            places[container] = reached
    return has_news


def _place_of_change(images: Sequence[str], old: str, new: str, place: int) -> int | None:
    """A leader that died between an outcome and its entry leaves the next to start from an image before `place`."""
    for start in (place, 0):
        with contextlib.suppress(ValueError):
            return images.index(new, max(place, images.index(old, start)))
    return None


def _due(writes: Sequence[Write], state: State) -> Iterator[tuple[str, str]]:
    start = writes[0].before
    for container in state.follows:
        changes = [each for each in writes if container in each.changed]
        if state.images[container] != start.images[container]:
            yield container, state.images[container]
        are_releases = all(each.moves.get(container) is Move.RELEASE for each in changes)
        if len(changes) > 1 and are_releases and not any(w.changed and w.author is not Author.SERVICE for w in writes):
            yield container, changes[-2].after.images[container]
    for digits in state.verdicts:
        kind, was = ("rejected" if digits in each.rejected else "approved" for each in (state, start))
        if digits not in start.verdicts or kind != was:
            yield kind, digits


def _news(outcome: Json) -> Iterator[tuple[str, str]]:
    data = outcome["data"]
    yield from data["after"].items() - data["before"].items()
    if "fingerprint" in data:
        yield _kind(outcome), data["fingerprint"]


def _kind(outcome: Json) -> str:
    return str(outcome["type"].removeprefix("dev.tagwake."))


def _by_workload(outcomes: Sequence[Json]) -> defaultdict[str, list[Json]]:
    grouped = defaultdict(list)
    for each in outcomes:
        grouped[each["data"]["workload"]["uid"]].append(each)
    return grouped
