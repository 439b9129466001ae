"""Makes this process one that runs for a long time."""

from tagwake import __version__
from tagwake.runtime.logs import configure_logs, log_at_any_level
from tagwake.runtime.metrics import BUILD_INFO
from tagwake_cli.flags import ListenerFlags


def prepare_process(flags: ListenerFlags, service: str) -> None:
    """Set up logs and the build's metric. A service calls this first, so that even a failed start logs its version."""
    configure_logs(flags.log_level)
    log_at_any_level("starting", service=service, version=__version__)
    BUILD_INFO.labels(__version__).set(1)
