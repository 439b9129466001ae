"""Answers a question about the recent past from Followers, each of which has its workload's last outcomes."""

import json
from datetime import datetime

from tagwake.errors import BadInput
from tagwake.kube.client import Cluster
from tagwake.model.follower import RECENT_OUTCOMES
from tagwake.model.outcome import KEPT_FOR, Outcome
from tagwake.status.reading import OnWarning
from tagwake.status.reading.followers import installations, list_followers
from tagwake.wire.history import History, HistoryQuery
from tagwake.wire.outcomes import OUTCOME_RECORD, encode_outcome

WHOLE_HISTORY = "name an indexer with --server, or Kafka with --brokers"


async def recent_history(
    cluster: Cluster, query: HistoryQuery, now: datetime, on_warning: OnWarning
) -> tuple[History, bool]:
    """Return the outcomes that a query wants, and whether some workload may have older ones that it would want."""
    if (listed := await list_followers(cluster, query.namespace)) is None:
        raise BadInput(f"this cluster has no Followers, which keep recent history; {WHOLE_HISTORY}")
    followers = [each for key, each in listed.items() if query.covers(key)]
    for each in (await installations(cluster, followers, on_warning)).values():
        if each.absence:
            on_warning(f"{each.absence}, so what has happened since is left out")
    found, is_cut = dict[str, Outcome](), False
    for follower in followers:
        outcomes = list(follower.outcomes)
        is_cut |= len(outcomes) >= RECENT_OUTCOMES and not (query.since and outcomes[0].time < query.since)
        for outcome in outcomes:
            found.setdefault(outcome.id, outcome)
    answer = History(more=False, completeSince=now - KEPT_FOR)
    for outcome in sorted(found.values(), key=lambda each: each.time)[::-1]:
        if query.since and outcome.time < query.since:
            break
        if query.wants(OUTCOME_RECORD.validate_json(event := encode_outcome(outcome, outcome.cluster))):
            if len(answer.outcomes) == query.limit:
                answer.more = True
                break
            answer.outcomes.append(json.loads(event))
    answer.outcomes.reverse()
    return answer, is_cut
