"""`tagwake wait`."""

import asyncio
from contextlib import aclosing, closing
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

from tagwake.errors import BadInput, quoted
from tagwake.kube.client import Cluster
from tagwake.model.durations import format_duration, parse_duration
from tagwake.model.reference import parse_reference, without_digest
from tagwake.status.reading.reader import Rest, StatusQuery, StatusReader
from tagwake.status.reading.versions import UnknownVersion, names_a_version, with_digest
from tagwake.status.reading.waiting import Statuses, Waiter, wait_for_group
from tagwake.status.reading.workloads import group_named
from tagwake.status.wait import Stage, WaitStatus, awaited_triggers
from tagwake.status.wording import name_of, short_image
from tagwake_cli.command import argument, command, option
from tagwake_cli.flags import ConfigFlags, OutputFlags, RegistryFlags, ScopeFlags
from tagwake_cli.render.rows import held_json
from tagwake_cli.render.terminal import say, say_data, say_warning, scope_in_words, warn
from tagwake_cli.render.wait import Progress, tally

if TYPE_CHECKING:
    from tagwake.status.reading.decision_inputs import InputSettings


class WaitFlags(ConfigFlags, OutputFlags, ScopeFlags, RegistryFlags):
    """The flags of `tagwake wait`."""

    image: Annotated[str, argument(metavar="REPOSITORY[:TAG]@DIGEST|VERSION, or group/NAME")]
    version: Annotated[str | None, argument(required=False, metavar="[VERSION]")] = None
    timeout: Annotated[str, option(metavar="DURATION", help="How long to wait. 0: look only once.")] = "10m"

    def input_settings(self) -> "InputSettings":
        from tagwake.status.reading.decision_inputs import InputSettings

        return InputSettings(None, self.config, self.resources, lambda: self.registries, {}, offline=True)


@command(WaitFlags)
async def wait(flags: WaitFlags) -> int:
    """Wait until every follower of an image runs this digest, and is healthy or unproven.

    It exits with 1 as soon as one fails, rejects the digest, is paused or has moved on to a later push; if nothing
    follows the image; and at the timeout. While a gate holds the digest, it says which and waits. It asks the registry
    only about a digest that a follower has had before. Without a tag it waits for the followers of every tag.

    For a group it waits until a version is proven: the one that is named, or else the newest that tagwake has seen.

    \b
    Examples:
      tagwake wait ghcr.io/acme/web:prod@sha256:... -n shop --timeout 15m
      tagwake wait ghcr.io/acme/web:prod@b2b2b2b -n shop
      tagwake wait group/core b2b2b2b -n shop
    """
    image = flags.image.strip()
    is_group = "@" not in image and bool(group_named([image]))
    if flags.version is not None and not (is_group and flags.version.strip()):
        raise BadInput("only group/NAME takes a version as a second argument, and that may not be empty")
    if not is_group and not (names_a_version(image) or parse_reference(image).digest):
        raise BadInput(
            f"{quoted(flags.image)} has no digest; write REPOSITORY:TAG@sha256:..., or a version after the @"
        )
    try:
        timeout = parse_duration(flags.timeout)
    except BadInput as error:
        raise BadInput(f"--timeout: {error}") from None
    loop, progress = asyncio.get_running_loop(), Progress()
    ends = loop.time() + timeout.total_seconds()
    async with flags.connect() as cluster:
        if is_group:
            return await _wait_for_group(cluster, flags, timeout)
        namespace = flags.scope(cluster.namespace)
        wanted = parse_reference(image := await _once_known(cluster, namespace, image, ends))
        query = StatusQuery(
            namespace=namespace,
            resources=flags.resources,
            config=flags.config,
            wants=lambda entry: awaited_triggers(entry, wanted),
            pushed=wanted,
        )
        async with aclosing(StatusReader(cluster, query, flags.input_settings, say_warning)) as reader:
            waiter = Waiter(cluster, reader, wanted, lambda: flags.registries, say_warning)
            with closing(progress):
                await waiter.wait(timedelta(seconds=ends - loop.time()), lambda each: progress.show(_by_name(each)))

    if flags.output == "text" and not waiter.statuses:
        where = scope_in_words(namespace)
        say(f"No workload in {where} follows {without_digest(image)}; see the sources in: tagwake status -A")
        return 1
    return _conclude(waiter.statuses, short_image(image), flags, timeout)


async def _wait_for_group(cluster: Cluster, flags: WaitFlags, timeout: timedelta) -> int:
    if flags.all_namespaces:
        raise BadInput("a group is named in one namespace, so give -n in place of -A")
    words, progress = (flags.image.strip(),), Progress()
    query = StatusQuery(
        namespace=flags.scope(cluster.namespace), workload=words, resources=flags.resources, config=flags.config
    )
    async with aclosing(StatusReader(cluster, query, flags.input_settings, say_warning)) as reader:
        with closing(progress):
            statuses, name = await wait_for_group(
                reader, flags.version or "", timeout, lambda each: progress.show(_by_name(each)), say_warning
            )
    return _conclude(statuses, name or "its next version", flags, timeout)


def _conclude(statuses: Statuses, name: str, flags: WaitFlags, timeout: timedelta) -> int:
    if flags.output != "text":
        rows = (
            {"key": workload.key, "result": each.stage, "state": each.word, "reason": each.reason}
            | held_json(each.held)
            for workload, each in statuses.items()
        )
        say_data(list(rows), flags.output)
    else:
        _say(_by_name(statuses), name, timeout)
    return 0 if {each.stage for each in statuses.values()} == {Stage.DONE} else 1


async def _once_known(cluster: Cluster, namespace: str, image: str, ends: float) -> str:
    """Return the image with its digest. A version that has just been pushed is known only once tagwake has seen it."""
    rest, has_said = Rest(), False
    while True:
        try:
            return await with_digest(cluster, namespace, image)
        except UnknownVersion:
            if asyncio.get_running_loop().time() >= ends:
                raise
        if not has_said:
            has_said = True
            warn(f"waiting for a Follower to show the version {quoted(image.partition('@')[2])}")
        await rest.take()


def _by_name(statuses: Statuses) -> dict[str, WaitStatus]:
    return {name_of(workload): each for workload, each in statuses.items()}


def _say(statuses: dict[str, WaitStatus], release: str, timeout: timedelta) -> None:
    failed = {name: each for name, each in statuses.items() if each.stage is Stage.FAILED}
    waiting = {name: each for name, each in statuses.items() if each.stage is Stage.WAITING}
    for name, each in (failed or waiting).items():
        say(f"{name}: {each.word}: {each.reason}")
    if failed:
        outcome = "did not roll out"
    else:
        outcome = f"has not rolled out after {format_duration(timeout)}" if waiting else "has rolled out"
    say(f"{release} {outcome}; {tally(statuses)}")
