"""tagwake with one safeguard removed, to show that the checker can fail: `python -m tools.chaos.mutant NAME ...`."""

import sys
from unittest import mock

from tagwake_cli.main import main

MUTANTS = {
    "stamp": ("tagwake.rules.deciding.decide.goes_backwards", None),
    "guards": ("tagwake.rules.patching.patch.guards", ()),
}

if __name__ == "__main__":
    target, result = MUTANTS[sys.argv.pop(1)]
    with mock.patch(target, return_value=result):
        main()
