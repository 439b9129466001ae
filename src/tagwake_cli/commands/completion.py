"""`tagwake completion`."""

import click
from click.shell_completion import shell_complete


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a shell's completion script.

    \b
    Examples:
      source <(tagwake completion bash)
    """
    shell_complete(context.find_root().command, {}, "tagwake", "_TAGWAKE_COMPLETE", f"{shell}_source")
