"""`tagwake where`."""

from typing import Annotated

from tagwake.errors import BadInput, quoted
from tagwake.kube.client import ApiError, Cluster
from tagwake.status.reading.reader import StatusQuery
from tagwake.status.where import places_of, services, stage_order
from tagwake.status.workload import WorkloadStatus
from tagwake_cli.command import argument, command, option, with_commas
from tagwake_cli.flags import DecisionInputFlags, OutputFlags, SelectorFlags
from tagwake_cli.render.terminal import say_data, scope_in_words, warn
from tagwake_cli.render.where import board_json, place_json, say_board, say_places


class WhereFlags(SelectorFlags, OutputFlags, DecisionInputFlags):
    """The flags of `tagwake where`."""

    version: Annotated[str | None, argument(required=False, metavar="[VERSION|DIGEST]")] = None
    namespace: Annotated[
        tuple[str, ...],
        option("-n", multiple=True, callback=with_commas, help="Only these namespaces, as in dev,prod."),
    ] = ()  # type: ignore[assignment]
    all_namespaces: Annotated[bool, option("-A", is_flag=True, help="Every namespace, which is the default.")] = False


@command(WhereFlags)
async def where(flags: WhereFlags) -> int:
    """Say where a version runs, waits or was rejected. Alone, show each service's version in each stage.

    A version is a tag under a policy, or else the image's revision label. The start of a commit or of a digest is
    enough. Each namespace is a stage, and stages are in the order of their `after` rules. It exits with 1 if the
    version is nowhere.

    \b
    Examples:
      tagwake where
      tagwake where b2b2b2b
      tagwake where 1.4.2 -n staging,prod -o json
    """
    typed = None if flags.version is None else flags.version.strip()
    if typed == "":
        raise BadInput("the version is empty; name one, or leave it out")
    async with flags.connect() as cluster:
        found = {namespace: await _read(cluster, flags, namespace) for namespace in flags.namespace or ("",)}
    statuses = [each for some in found.values() for each in some]
    for namespace in (name for name, some in found.items() if not some):
        labelled = f" with the labels {quoted(flags.selector)}" if flags.selector else ""
        warn(f"No workload in {scope_in_words(namespace)}{labelled} follows a tag.")
    if typed:
        places = places_of(typed, statuses)
        if flags.output != "text":
            say_data(list(map(place_json, places)), flags.output)
        elif places:
            say_places(places)
        if statuses and not places:
            warn(f"No workload has {quoted(typed)}, or waits for it. {_hint(typed)}")
        return 0 if places else 1
    board = services(statuses), stage_order(statuses)
    if flags.output != "text":
        say_data(board_json(*board), flags.output)
    elif statuses:
        say_board(*board)
    return 0


def _hint(typed: str) -> str:
    if "@" not in typed and {"/", ":"} & set(typed.removeprefix("sha256:")):
        return "Give a version or a digest alone, such as 1.4.1 or b2b2b2b."
    return "An image's label is read only under rollout rules."


async def _read(cluster: Cluster, flags: WhereFlags, namespace: str) -> list[WorkloadStatus]:
    is_whole = not (namespace or flags.selector) and flags.output == "text"
    query = StatusQuery(
        namespace=namespace,
        labels=flags.selector or "",
        resources=flags.resources,
        config=flags.config,
        followers_alone=is_whole,
    )
    try:
        async with flags.status_reader(cluster, query) as reader:
            return [each.status for each in (await reader.read()).items]
    except ApiError as error:
        if error.status == 403 and not namespace:
            raise BadInput("you may not read every namespace; name yours, as in: tagwake where -n dev,prod") from None
        raise
