"""What the commands that write share: their flags, the printing of their results, and their exit code."""

from collections.abc import Callable
from itertools import takewhile
from typing import Annotated, Self, TypeVar

from msgspec.structs import asdict
from pydantic import AfterValidator

from tagwake.actions.runner import Done, Failure, Results, Runner, cluster_in_words
from tagwake.actions.writer import Selection, Written
from tagwake.annotations.order import MAX_REASON
from tagwake.errors import BadInput, quoted
from tagwake.kube.client import Cluster
from tagwake.kube.namespaces import NAMESPACES
from tagwake.model.entry import WorkloadId
from tagwake.model.reference import parse_reference
from tagwake.model.workload import Json
from tagwake.status.reading.versions import names_a_version
from tagwake.status.wording import name_of
from tagwake_cli.command import argument, option
from tagwake_cli.flags import ConfigFlags, OutputFlags, ScopeFlags, SelectorFlags, WorkloadFlags
from tagwake_cli.render.terminal import say, say_data, say_warning, warn

D = TypeVar("D", bound=Done)


def _reason(text: str) -> str:
    if len(text) > MAX_REASON:
        raise BadInput(f"it has more than {MAX_REASON} characters")
    return text.encode(errors="replace").decode()  # a shell can pass bytes that are no text


class ActionFlags(OutputFlags):
    """What every command that writes has."""

    reason: Annotated[
        str,
        AfterValidator(_reason),
        option(metavar="TEXT", help="Why. History, Events and chat show it, with your name."),
    ] = ""
    dry_run: Annotated[bool, option(is_flag=True, help="Let the API server check it, and change nothing.")] = False


class WriteFlags(ActionFlags, SelectorFlags, ConfigFlags, ScopeFlags, WorkloadFlags):
    """For the commands that write to some workloads, or to the followers of an image."""

    workload: Annotated[tuple[str, ...], argument(nargs=-1, metavar="[KIND/NAME...]")] = ()
    image: Annotated[
        str | None,
        option(metavar="REF", help="Every follower of this repository or tag, in all namespaces unless -n."),
    ] = None

    def check_target(self, verb: str) -> None:
        if self.namespace == "":  # from a script's unset variable, it would mean every namespace
            raise BadInput("-n is empty; name a namespace, or leave the flag out")
        if self.selector is not None and not self.selector.strip():  # and this, every workload
            raise BadInput("-l is empty; give labels, or leave the flag out")
        if bool(self.workload) == bool(self.image or self.selector):
            raise BadInput(
                f"name either workloads, or an image or labels: tagwake {verb} deploy/web, --image REF, or -l team=shop"
            )

    def check_image_has_digest(self, what: str) -> None:
        if self.image and not (names_a_version(self.image) or parse_reference(self.image).digest):
            raise BadInput(f"--image: {quoted(self.image)} has no digest; {what} is of one, as in REPOSITORY@DIGEST")

    @property
    def selection(self) -> Selection:
        return Selection(
            workload=self.workload,
            image=self.image or "",
            labels=self.selector or "",
            all_namespaces=self.all_namespaces,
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

    return Runner(cluster, show, say_warning, dry_run=flags.dry_run, reason=flags.reason)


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

    if flags.output != "text":
        say_data(list(map(document, results.items)), flags.output)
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
        "approval": plan.approval,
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


class DigestFlags(WriteFlags):
    """For `approve` and `reject`, whose last argument may be a digest or a version."""

    workload: Annotated[tuple[str, ...], argument(nargs=-1, metavar="[KIND/NAME...] [DIGEST|VERSION]")] = ()
    image: Annotated[
        str | None,
        option(metavar="REPO@DIGEST", help="For every follower of this repository, in all namespaces unless -n."),
    ] = None

    def split(self) -> tuple[Self, str]:
        """Return the flags without that last argument, and the argument.

        After `deploy web`, a third word is the digest. So several workloads are each named as KIND/NAME.
        """
        words = self.workload
        if self.image and words:
            return self, ""  # which `check_target` refuses
        if "" in words:  # as from a script's unset variable
            raise BadInput("an argument is empty; name a digest, or leave it out")
        length = len(list(takewhile(lambda word: "/" in word and "@" not in word, words)))
        length = length or (0 if self.selector and len(words) == 1 else 2)
        return self.model_copy(update={"workload": words[:length]}), " ".join(words[length:])
