"""Where a workload's pods get their registry logins."""

from tagwake.model.value import Value


class PullAccess(Value):
    """The ServiceAccount and pull secrets that a pod spec names."""

    namespace: str = ""
    service_account: str | None = None
    pull_secrets: tuple[str, ...] = ()
