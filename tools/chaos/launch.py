"""Runs tagwake with a safeguard removed or a clock that is off: `python -m tools.chaos.launch --clock=-3 run …`."""

import argparse
import contextlib
import sys
from datetime import UTC, datetime, timedelta
from unittest import mock

from tagwake.runtime.clock import Clock
from tagwake_cli.main import main
from tools.chaos.mutant import MUTANTS


def shifted_clock(seconds: float) -> contextlib.AbstractContextManager[object]:
    def now(_: Clock) -> datetime:
        return datetime.now(UTC) + timedelta(seconds=seconds)

    return mock.patch.object(Clock, "now", now)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mutant", choices=MUTANTS)
    parser.add_argument("--clock", type=float, default=0, metavar="SECONDS")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    sys.argv[1:] = options.command
    with shifted_clock(options.clock), MUTANTS[options.mutant]() if options.mutant else contextlib.nullcontext():
        main()
