"""`tagwake wait`."""

import asyncio
import contextlib
from datetime import timedelta
from typing import Annotated

from tagwake.errors import BadInput, quoted
from tagwake.kube.watch import Scope
from tagwake.model.durations import format_duration, parse_duration
from tagwake.model.reference import Reference, parse_reference, without_digest
from tagwake.runtime.clock import SYSTEM_CLOCK
from tagwake.runtime.service import until_first
from tagwake.status.wait import SUPERSEDED, Stage, WaitStatus, awaited_triggers, wait_status
from tagwake.status.wording import name_of, short_image
from tagwake_cli.command import argument, command, option
from tagwake_cli.flags import ConfigFlags, OutputFlags, RegistryFlags, ScopeFlags
from tagwake_cli.render.rows import held_json
from tagwake_cli.render.terminal import say, say_json, scope_in_words
from tagwake_cli.render.wait import Progress, tally
from tagwake_cli.watching.wait import FollowerWatch

_BETWEEN_PASSES = 0.1  # a large rollout's events come by the thousand
_TO_LIST_SECONDS = 30  # even with --timeout 0
# For the running tagwake to note a release as healthy. A next push before that could not go back to this one.
_TO_RECORD_SECONDS = 5
_TO_RETURN_SECONDS = 2  # for a digest that has just been pushed again, where the registry cannot be asked


class WaitFlags(ConfigFlags, OutputFlags, ScopeFlags, RegistryFlags):
    """The flags of `tagwake wait`."""

    image: Annotated[str, argument(metavar="REPOSITORY[:TAG]@DIGEST")]
    timeout: Annotated[str, option(metavar="DURATION", help="How long to wait. 0: look only once.")] = "10m"


@command(WaitFlags)
async def wait(flags: WaitFlags) -> int:
    """Wait until every follower of an image runs this digest, and is healthy or unproven.

    It exits with 1 as soon as one fails, rejects the digest, is paused or has moved on to a later push; if nothing
    follows the image; and at the timeout. While a gate holds the digest, it says which and waits. It asks the registry
    only about a digest that a follower has had before. Without a tag it waits for the followers of every tag.

    \b
    Examples:
      tagwake wait ghcr.io/acme/web:prod@sha256:... -n shop --timeout 15m
    """
    wanted = parse_reference(flags.image.strip())
    if not wanted.digest:
        raise BadInput(f"{quoted(flags.image)} has no digest; write REPOSITORY:TAG@sha256:...")
    try:
        timeout = parse_duration(flags.timeout)
    except BadInput as error:
        raise BadInput(f"--timeout: {error}") from None
    async with flags.connect() as cluster:
        namespace = flags.scope(cluster.namespace)
        scopes = [Scope(resource, namespace) for resource in flags.resources]
        followers = FollowerWatch(cluster, scopes, flags.config, wanted, SYSTEM_CLOCK)
        await until_first(followers.run(), _follow(followers, wanted, timeout, flags))

    statuses = _statuses(followers, wanted)
    stages = {each.stage for each in statuses.values()}
    if flags.output == "json":
        keys = {name_of(entry.workload): key for key, entry in followers.entries.items()}
        rows = (
            {"key": keys[name], "result": each.stage, "state": each.word, "reason": each.reason} | held_json(each.held)
            for name, each in statuses.items()
        )
        say_json(list(rows))
    elif not statuses:
        where = scope_in_words(namespace)
        say(f"No workload in {where} follows {without_digest(flags.image)}; see the sources in: tagwake status -A")
    else:
        _say(statuses, flags.image, timeout)
    return 0 if stages == {Stage.DONE} else 1


async def _follow(followers: FollowerWatch, wanted: Reference, timeout: timedelta, flags: WaitFlags) -> None:
    """Show progress until every follower is done, one has failed, or the time is up."""
    clock, progress = SYSTEM_CLOCK, Progress()
    ends = clock.monotonic() + timeout.total_seconds()
    await followers.first_lists(max(timeout.total_seconds(), _TO_LIST_SECONDS))
    if any(each.word == SUPERSEDED for each in _statuses(followers, wanted).values()):
        await followers.ask_registries(flags.registries)
    listed_at = waited_at = clock.monotonic()
    with contextlib.suppress(TimeoutError), contextlib.closing(progress):
        async with clock.timeout(ends - clock.monotonic()):
            while True:
                followers.news.clear()
                statuses = _statuses(followers, wanted)
                progress.show(statuses)
                stages = {each.stage for each in statuses.values()}
                failed = {each.word for each in statuses.values() if each.stage is Stage.FAILED}
                if failed == {SUPERSEDED} and clock.monotonic() < listed_at + _TO_RETURN_SECONDS:
                    await asyncio.sleep(_BETWEEN_PASSES)
                    continue
                if failed:
                    return
                is_overdue = clock.monotonic() >= waited_at + _TO_RECORD_SECONDS
                if Stage.WAITING not in stages and (followers.are_recorded or is_overdue):
                    return
                await asyncio.sleep(_BETWEEN_PASSES)
                if Stage.WAITING in stages:
                    await followers.news.wait()
                    waited_at = clock.monotonic()


def _statuses(followers: FollowerWatch, wanted: Reference) -> dict[str, WaitStatus]:
    """Return each follower's status by its name, in the order of namespaces and keys."""
    entries = sorted(followers.entries.values(), key=lambda each: (each.workload.namespace, each.key))
    now, facts = SYSTEM_CLOCK.now(), followers.rules_and_proofs.facts
    return {
        name_of(entry.workload): wait_status(
            entry, awaited_triggers(entry, wanted), wanted, now, facts, followers.pushed_again
        )
        for entry in entries
    }


def _say(statuses: dict[str, WaitStatus], image: str, timeout: timedelta) -> None:
    failed = {name: each for name, each in statuses.items() if each.stage is Stage.FAILED}
    waiting = {name: each for name, each in statuses.items() if each.stage is Stage.WAITING}
    for name, each in (failed or waiting).items():
        say(f"{name}: {each.word}: {each.reason}")
    if failed:
        outcome = "did not roll out"
    else:
        outcome = f"has not rolled out after {format_duration(timeout)}" if waiting else "has rolled out"
    say(f"{short_image(image)} {outcome}; {tally(statuses)}")
