"""Carries out what a person orders: approve, reject, rollback, pause, resume, freeze, unfreeze and unfollow.

Each action takes a `Runner` and an order, and returns `Results`. Nothing here prints: the runner hands each result to
a callback as it comes. Actions need only the Kubernetes API, so they work while tagwake is down.

runner.py   acts on a few targets at once, and leaves an Event for each change
writer.py   finds the workloads that an order means, and sends each one's `Plan`
"""
