"""`make chaos ARGS="--seed 7"`."""

import argparse
import logging
import random
import sys

from tools.chaos.mutant import MUTANTS
from tools.chaos.report import summary
from tools.chaos.run import ON_KAFKA, ONE_POD, Plan, run_chaos, schedule
from tools.sandbox.process import run_tool


def read_plan() -> Plan:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--workloads", type=int, default=500, help="with no rules and no pods")
    parser.add_argument("--apps", type=int, default=4, help="each has nine workloads with rules and pods")
    parser.add_argument("--one-pod", action="store_true", help="test `tagwake run --data-dir`, with no Kafka")
    parser.add_argument("--only", nargs="+", metavar="FAULT")
    parser.add_argument("--mutant", choices=MUTANTS, help="remove a safeguard, which should fail the run")
    parser.add_argument(
        "--recovery",
        action=argparse.BooleanOptionalAction,
        default=False,
        help="time takeovers at the end, which needs a quiet machine",
    )
    options = parser.parse_args()
    mode = ONE_POD if options.one_pod else ON_KAFKA
    if unknown := set(options.only or ()) - set(mode.faults.names()):
        parser.error(f"this mode has no fault {min(unknown)}; it has {', '.join(mode.faults.names())}")
    if options.recovery and options.one_pod:
        parser.error("--recovery times takeovers, and one pod has nobody to take over")
    if options.workloads < 20 or options.apps < 1:
        parser.error("the least is --workloads 20 and --apps 1")
    faults = schedule(mode, options.seed, options.faults, options.only or mode.faults.names())
    return Plan(mode, options.seed, faults, options.workloads, options.apps, options.mutant, options.recovery)


async def main(plan: Plan) -> int:
    passed = False
    try:
        found = await run_chaos(plan)
        for kind, detail in found.violations[:10]:
            print(f"{kind}: {detail}")
        print(summary(found))
        passed = not found.violations
    finally:
        if not passed:
            print(f"FAILED with --seed {plan.seed}", file=sys.stderr)
    return 0 if passed else 1


logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
run_tool(main(read_plan()))
