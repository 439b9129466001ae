"""`make fuzz ARGS="windows tags --seconds 60"`. Runs each target in turn, and fails if any has a finding."""

import argparse
import subprocess
import sys
from pathlib import Path

from tools.fuzz.targets import TARGETS

# In the environment, so that a later run goes on from it and git never sees it.
KEPT = Path(sys.prefix) / "fuzz"


def fuzz(name: str, seconds: int) -> bool:
    corpus = KEPT / name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(TARGETS[name].seeds()):
        (corpus / f"seed-{number}").write_bytes(seed.encode(errors="surrogatepass"))
    flags = [
        f"-max_total_time={seconds}",
        f"-artifact_prefix={KEPT}/{name}-",
        "-max_len=4200",  # a little more than rollout rules may have
        "-timeout=60",
        "-entropic_scale_per_exec_time=1",  # or stretched inputs would take most of the time
        "-print_final_stats=1",
    ]
    # libFuzzer ends its process, so each target has one of its own.
    return subprocess.run([sys.executable, "-m", "tools.fuzz.engine", name, *flags, corpus]).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"of {', '.join(TARGETS)}; by default all")
    parser.add_argument("--seconds", type=int, default=180, help="for each target")
    options = parser.parse_args()
    if unknown := [name for name in options.targets if name not in TARGETS]:
        parser.error(f"{unknown[0]} is not a target; the targets are {', '.join(TARGETS)}")
    if options.seconds < 1:
        parser.error("--seconds must be at least 1")
    failed = [name for name in options.targets or TARGETS if not fuzz(name, options.seconds)]
    for name in failed:
        print(f"FAILED: {name}. To try a saved input again: {sys.executable} -m tools.fuzz.engine {name} FILE")
    return 1 if failed else 0


sys.exit(main())
