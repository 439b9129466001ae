"""`tagwake crds`."""

from importlib.resources import files

import click


@click.command()
def crds() -> None:
    """Print the definitions of Followers and Approvals, with their policies and roles.

    The chart and the kustomize files have them already.

    \b
    Examples:
      tagwake crds | kubectl apply --server-side -f -
    """
    click.echo(files("tagwake").joinpath("definitions.yaml").read_text(encoding="utf-8"), nl=False)
