"""`before`: a Job with the version's image has succeeded. `rules/groups/before.py` says when one is made."""

from tagwake.model.job import CRON_JOB_NAME, parse_cron_job
from tagwake.rules.gates.keys import Key
from tagwake.rules.reasons import GateReason, Outlook


class Reasons(GateReason):
    """Why this gate holds a release."""

    JOBS_UNKNOWN = "the Jobs of cronjob/{name} have yet to be listed", Outlook.A_FACT
    NO_JOB = "cronjob/{name} must run first, but {problem}", Outlook.MENDING
    JOB_RUNS = "the Job {job} must succeed first"
    OTHER_JOB_RUNS = "the Job {job}, of another version, must end first"
    JOB_FAILED = "{failure}; to try again, run: {approve}", Outlook.MENDING


KEY = Key(
    "before",
    lambda text: "" if text.lower() == "none" else parse_cron_job(text),
    "",
    "A release waits until a Job from this suspended CronJob has succeeded with its image. none lifts a default.",
    {"type": "string", "pattern": f"^(none|cronjob/{CRON_JOB_NAME})$"},
)
