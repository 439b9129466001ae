"""The flag that names the repositories which may be written."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tagwake.errors import BadInput
from tagwake_cli.command import Flags, setting
from tagwake_cli.flags import FILE

if TYPE_CHECKING:
    from tagwake_committer.config import Repositories


class GitFlags(Flags):
    """For `write: git`."""

    git_config: Annotated[
        Path | None, setting(type=FILE, help="The repositories for write: git. A token is TAGWAKE_GIT_TOKEN_NAME.")
    ] = None

    @property
    def repositories(self) -> "Repositories":
        from tagwake_committer.config import read_config

        try:
            return read_config(self.git_config, os.environ) if self.git_config else {}
        except BadInput as error:
            raise BadInput(f"--git-config: {error}") from None
