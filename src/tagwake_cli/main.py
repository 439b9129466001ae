"""The entry point. Exit 0 is success, 1 is differences or problems found, and 2 is an error."""

import atexit
import gc
import importlib
import sys

import click

from tagwake import __version__
from tagwake_cli.render.terminal import warn

# Each command's module, and its line in the help, which thus needs no module to be imported.
COMMANDS = {
    "run": ("services", "Run all the services but the webhook in one process."),
    "indexer": ("services", "Watch workloads and tags, and publish them to Kafka."),
    "reactor": ("services", "Read the topics from Kafka, and patch workloads."),
    "committer": ("services", "Read the topics from Kafka, and write releases to Git."),
    "notifier": ("notifier", "Send outcomes from Kafka to chat, mail and other programs."),
    "admission": ("admission", "Serve the mutating webhook."),
    "status": ("status", "List each trigger with its images, its state and its health."),
    "explain": ("explain", "Say why a workload did or did not roll."),
    "where": ("where", "Say where a version runs, waits or was rejected."),
    "history": ("history", "List what has happened, or say what ran at some time."),
    "plan": ("plan", "Show what tagwake would change."),
    "diff": ("diff", "Compare manifests with the cluster."),
    "pause": ("pause", "Stop changing a workload's images."),
    "resume": ("pause", "Follow tags again."),
    "rollback": ("rollback", "Restore the last healthy images and pause."),
    "reject": ("rollback", "Restore them, keep the bad digest out, and go on following."),
    "approve": ("approve", "Let a held or rejected digest through."),
    "freeze": ("freeze", "Hold every release in a namespace."),
    "unfreeze": ("freeze", "End a freeze."),
    "unfollow": ("unfollow", "Remove tagwake's annotations, labels and field ownership. No pod restarts."),
    "wait": ("wait", "Wait until an image has rolled out, from CI."),
    "announce": ("announce", "Report that a tag has moved, from CI."),
    "record": ("record", "Write a cluster's events for replay."),
    "replay": ("replay", "Show what tagwake does with a recording, or publish it."),
    "crds": ("crds", "Print the definitions of Followers and Approvals."),
    "completion": ("completion", "Print a shell's completion script."),
}


def load_command(name: str) -> click.Command:
    found: click.Command = getattr(importlib.import_module(f"tagwake_cli.commands.{COMMANDS[name][0]}"), name)
    return found


def with_command_first(words: list[str]) -> list[str]:
    """Move the command before the flags that were typed ahead of it, as in `tagwake -n shop status`."""
    if not words or not words[0].startswith("-") or words[0] in ("-h", "--help", "--version"):
        return words
    for position, word in enumerate(words):
        if word in COMMANDS:
            options = (each for each in load_command(word).params if isinstance(each, click.Option))
            takes_value = {name for each in options if not each.is_flag for name in each.opts}
            if words[position - 1] not in takes_value:  # else it is a value, as in `-n status`
                return [word, *words[:position], *words[position + 1 :]]
    return words


class _LazyGroup(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, with_command_first(args))

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return load_command(cmd_name) if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])


@click.group(
    cls=_LazyGroup,
    commands=[click.Command(name) for name in COMMANDS],  # only their names count, to suggest one after a typo
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110, "show_default": True},
)
@click.version_option(__version__, message="tagwake %(version)s")
def tagwake() -> None:
    """When an image tag moves, update every Kubernetes workload that follows it.

    \b
    Examples:
      kubectl annotate deploy/web tagwake.dev/follow='*'
      tagwake plan -A          # what would change
      tagwake run              # follow tags, in one process
      tagwake explain deploy/web
    """


def main() -> None:
    # By default the collector would scan modules, entries and manifests again and again while they load.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)  # or its last pass, which frees nothing that matters, takes a fifth of a command
    try:
        tagwake(prog_name="tagwake")
    except Exception as error:
        from tagwake.errors import TagwakeError

        if not isinstance(error, TagwakeError):
            raise
        warn(f"error: {error}")
        sys.exit(2)
