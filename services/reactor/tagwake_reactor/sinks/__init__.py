"""Where the result of each reconciliation goes: the log, metrics and Kubernetes Events."""
