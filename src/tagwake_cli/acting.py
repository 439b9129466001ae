"""What the commands that write share: their flags, the printing of their results, and their exit code."""

from collections.abc import Callable
from typing import Annotated, TypeVar

from msgspec.structs import asdict

from tagwake.actions.runner import Done, Failure, Results, Runner, cluster_in_words
from tagwake.actions.writer import Selection, Written
from tagwake.errors import BadInput
from tagwake.kube.client import Cluster
from tagwake.kube.namespaces import NAMESPACES
from tagwake.model.entry import WorkloadId
from tagwake.model.workload import Json
from tagwake.status.wording import name_of
from tagwake_cli.command import option
from tagwake_cli.flags import ConfigFlags, OutputFlags, ScopeFlags, WorkloadFlags
from tagwake_cli.render.terminal import say, say_json, say_warning, warn

D = TypeVar("D", bound=Done)


class ActionFlags(OutputFlags):
    """What every command that writes has."""

    dry_run: Annotated[bool, option(is_flag=True, help="Let the API server check it, and change nothing.")] = False


class WriteFlags(ActionFlags, ConfigFlags, ScopeFlags, WorkloadFlags):
    """For the commands that write to one workload, or to the followers of an image."""

    image: Annotated[
        str | None,
        option(metavar="REF", help="Every follower of this repository or tag, in all namespaces unless -n."),
    ] = None

    def check_target(self, verb: str) -> None:
        if self.namespace == "":  # from a script's unset variable, it would mean every namespace
            raise BadInput("-n is empty; name a namespace, or leave the flag out")
        if bool(self.workload) == bool(self.image):
            raise BadInput(
                f"name either a workload or an image: tagwake {verb} deploy/web, or tagwake {verb} --image REF"
            )

    @property
    def selection(self) -> Selection:
        return Selection(
            workload=self.workload,
            image=self.image or "",
            namespace=self.scope(""),
            resources=self.resources,
            config=self.config,
        )


def printing_runner(cluster: Cluster, flags: ActionFlags) -> Runner:
    """Return a runner that prints each result as it comes. With `-o json` it prints only errors and warnings."""

    def show(result: Done | Failure) -> None:
        name = _name(result.target)
        if isinstance(result, Failure):
            warn(f"error: {name}: {result.error}")
            return
        if flags.output == "text":
            say(f"{'dry run: ' if flags.dry_run else ''}{name} {result.summary} ({cluster_in_words(cluster)})")
            for line in (*(result.changes or ([] if result.is_partial else ["it was so already"])), *result.advice):
                say(f"  {line}")
        for warning in result.warnings:
            say_warning(f"{name}: {warning}")

    return Runner(cluster, show, say_warning, dry_run=flags.dry_run)


def conclude(
    results: Results[D], cluster: Cluster, flags: ActionFlags, as_json: Callable[[D, bool], Json], if_none: str = ""
) -> int:
    """Print the results as JSON if that was asked for, and return the exit code.

    `as_json` gets a result and whether this was a dry run. `if_none` is the text for an order that had no target.
    """

    def document(result: D | Failure) -> Json:
        target = result.target
        about = {"namespace": target.name} if target.kind is NAMESPACES else {"key": target.key}
        fields = {"error": result.error} if isinstance(result, Failure) else as_json(result, flags.dry_run)
        return {**about, "context": cluster.context, **fields}

    if flags.output == "json":
        say_json(list(map(document, results.items)))
    elif not results.items:
        say(f"{if_none} ({cluster_in_words(cluster)})")
    if not results.is_complete or any(isinstance(each, Failure) for each in results.items):
        return 2
    return 1 if any(isinstance(each, Done) and each.is_partial for each in results.items) else 0


def written_json(result: Written, dry_run: bool) -> Json:
    plan = result.plan
    optional = {
        "waiting": plan.approved,
        "images": plan.restored,
        "basis": plan.basis.name.lower() if plan.basis else None,
        "advice": result.advice or None,
        "warning": plan.warning,
    }
    return {
        "paused": result.after.paused,
        "before": asdict(result.before),
        "after": asdict(result.after),
        "dryRun": dry_run,
        **{name: value for name, value in optional.items() if value is not None},
    }


def _name(target: WorkloadId) -> str:
    return f"namespace/{target.name}" if target.kind is NAMESPACES else name_of(target)


def name_and_digest(words: tuple[str, ...]) -> tuple[tuple[str, ...], str]:
    """Split the arguments into a name and a digest. The name is one word, as in deploy/web, or two."""
    if "" in words:  # as from a script's unset variable
        raise BadInput("an argument is empty; name a digest, or leave it out")
    length = 1 if words and "/" in words[0] else 2
    return words[:length], " ".join(words[length:])
