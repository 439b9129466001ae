"""Checks --cloud-login at the start. A missing identity is no error here, so that other registries go on."""

import importlib.util

from tagwake.errors import BadInput
from tagwake.registry.clouds.hosts import Cloud


def check_cloud(cloud: Cloud, allowed: tuple[str, ...]) -> None:
    if not cloud.named(allowed):
        raise BadInput(
            f"--cloud-login {cloud.name} needs --allow-registry to name each registry that may get its token, "
            f"such as {cloud.example}; {cloud.why_named}"
        )
    if not _is_installed(cloud.library):
        raise BadInput(f"--cloud-login {cloud.name} needs that cloud's library: {cloud.install}")


def _is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ImportError:  # of the package around it
        return False
