"""The entry point. Exit 0 is success, 1 is differences or problems found, and 2 is an error."""

import sys

import click

from tagwake import __version__
from tagwake_cli.commands import events, people, services
from tagwake_cli.output.terminal import warn


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110, "show_default": True})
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


@tagwake.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print a shell's completion script.

    \b
    Examples:
      source <(tagwake completion bash)
    """
    from click.shell_completion import shell_complete

    shell_complete(tagwake, {}, "tagwake", "_TAGWAKE_COMPLETE", f"{shell}_source")


for module in (services, events, people):
    for command in module.COMMANDS:
        tagwake.add_command(command)


def main() -> None:
    try:
        tagwake(prog_name="tagwake")
    except Exception as error:
        from tagwake.errors import TagwakeError

        if not isinstance(error, TagwakeError):
            raise
        warn(f"error: {error}")
        sys.exit(2)
