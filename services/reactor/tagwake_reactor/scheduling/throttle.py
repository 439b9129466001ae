"""Decides who must pause after a 429, and for how long: the whole reactor, or only the namespace that got it."""

import math
from collections import OrderedDict

from tagwake.kube.client import ApiError
from tagwake.model.base import Value
from tagwake.rules.reasons import Reason, Why
from tagwake.runtime.clock import Clock

_DEFAULT_SECONDS = 1
_SEVERAL = 3  # namespaces
_FORGET_SECONDS = 600


class _Pause(Value):
    until: float
    why: Why


class Throttle:
    """Tracks the Retry-After of the API server as a whole, and of each namespace."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._quiet_until = -math.inf
        self._pauses: OrderedDict[str, _Pause] = OrderedDict()  # oldest first
        self._since_success: set[str] = set()

    def refused(self, namespace: str, error: ApiError) -> None:
        """Note a 429, and pause its namespace, the whole reactor, or both."""
        now, pause = self._clock.monotonic(), self._pauses.get(namespace)
        until = now + (error.wait or _DEFAULT_SECONDS)
        # Neither a webhook nor a namespace that is known to be throttled says anything of the others.
        if not (pause or error.is_from_webhook):
            self._since_success.add(namespace)
        if error.is_server_limit or len(self._since_success) >= _SEVERAL:
            self._quiet_until = max(self._quiet_until, until)
            self._since_success.clear()
        if error.is_server_limit:
            return
        # The first words stay, or a message that names each workload would change all the others' reasons every time.
        pause = pause or _Pause(until, Reason.NAMESPACE_THROTTLED.format(error=error))
        self._pauses[namespace] = _Pause(max(until, pause.until), pause.why)
        self._pauses.move_to_end(namespace)
        while now - next(iter(self._pauses.values())).until > _FORGET_SECONDS:
            self._pauses.popitem(last=False)

    def succeeded(self, namespace: str) -> None:
        self._since_success.clear()
        if namespace in self._pauses and not self.quiet_for(namespace):
            del self._pauses[namespace]

    def quiet_for(self, namespace: str | None = None) -> float:
        """Return the seconds until a call may be sent: for that namespace's workloads or, without one, at all."""
        pause = None if namespace is None else self._pauses.get(namespace)
        return max(0, max(self._quiet_until, pause.until if pause else -math.inf) - self._clock.monotonic())

    def why(self, namespace: str) -> Why | None:
        """Return the reason to give a throttled namespace's workloads, or None.

        A namespace's reason lasts until a patch there succeeds, so that it does not flap between two tries.
        """
        if pause := self._pauses.get(namespace):
            return pause.why
        return Reason.THROTTLED.format() if self.quiet_for() else None
