"""Where a workload's pods get their registry logins."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class PullAccess:
    """The ServiceAccount and pull secrets that a pod spec names."""

    namespace: str = ""
    service_account: str | None = None
    pull_secrets: tuple[str, ...] = ()
