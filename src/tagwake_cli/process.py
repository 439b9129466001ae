"""Makes this process one that runs for a long time."""

import gc

from tagwake.runtime.logs import configure_logs
from tagwake_cli.flags import ListenerFlags


def prepare_process(flags: ListenerFlags) -> None:
    configure_logs(flags.log_level)
    # Entries hold no cycles, and by default the collector would scan them all again and again while they load.
    gc.set_threshold(50_000)
