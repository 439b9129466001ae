"""Where `tagwake run` keeps its state when no flag says: a folder for each cluster, and in it one for each scope."""

import hashlib
import os
from collections.abc import Collection
from pathlib import Path

from tagwake.errors import TagwakeError
from tagwake.model.cluster import ClusterId

_WAY_OUT = "name a folder with --data-dir or XDG_STATE_HOME, or keep nothing across restarts with --in-memory"


def state_folder(cluster: ClusterId, server: str, namespaces: Collection[str]) -> Path:
    """Make the folder for this cluster and these namespaces, and return it.

    Runs with different `-n` get different folders, since each would delete what the other watches.
    """
    home = _state_home() / "tagwake"
    # One CA may sign for many clusters. A folder of this name stays in use when the uid becomes readable.
    by_address = home / _short_hash(server)
    scope = _short_hash(",".join(sorted(namespaces))) if namespaces else "all"
    folder = by_address / scope
    try:
        if cluster.uid and not folder.exists():
            folder = home / cluster.uid.replace(os.sep, "-") / scope
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise TagwakeError(f"cannot keep state in {folder} ({error.strerror}); {_WAY_OUT}") from None
    if not os.access(folder, os.W_OK):
        raise TagwakeError(f"cannot keep state in {folder} (it may not be written); {_WAY_OUT}")
    return folder


def _state_home() -> Path:
    if (given := Path(os.environ.get("XDG_STATE_HOME", ""))).is_absolute():  # the standard ignores any other
        return given
    try:
        return Path.home() / ".local/state"
    except RuntimeError:
        raise TagwakeError(f"this user has no home to keep state in; {_WAY_OUT}") from None


def _short_hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
