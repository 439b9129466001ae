"""Detects a tag that flaps between digests, as when a registry's caches disagree, and holds it still.

A digest that is new is believed at once, and so is one return to an earlier digest. A further return is held back until
the answer has stayed the same for some polls, and for twice as many each time.
"""

from tagwake.model.base import Value, replace

FIRST_HOLD_POLLS = 3
LONGEST_HOLD_POLLS = 24
FORGIVEN_AFTER_POLLS = 10  # with the same answer, past the hold
_DIGESTS_KEPT = 8


class FlapHistory(Value):
    """The recent answers to one tag's polls."""

    believed: str = ""
    earlier: tuple[str, ...] = ()
    on_topic: str | None = None  # at the last poll
    answer: str = ""
    repeats: int = 0  # polls in a row with that answer
    returns: int = 0  # recent ones, where all those of one hold count as one
    is_held: bool = False

    @property
    def hold(self) -> int:
        """The number of polls in a row that must agree before a held answer is believed."""
        return min(FIRST_HOLD_POLLS << min(max(self.returns - 2, 0), 10), LONGEST_HOLD_POLLS)


def after_poll(history: FlapHistory, on_topic: str | None, answer: str, *, pushed: bool = False) -> FlapHistory:
    """Return the history with one more answer, which may be published unless the result `is_held`.

    `pushed` says that a hook vouches for a move.
    """
    if on_topic and on_topic != history.on_topic:
        history = _believe(history, on_topic)  # a hook or an announcement may have moved it
    repeats = history.repeats + 1 if answer == history.answer else 1
    history = replace(history, on_topic=on_topic, answer=answer, repeats=repeats)

    is_new = answer != history.believed and answer not in history.earlier
    if is_new or pushed or on_topic is None:
        return _believe(history, answer)
    if answer != history.believed and not history.is_held:
        history = replace(history, returns=history.returns + 1, is_held=history.returns > 0)
    if history.is_held and repeats < history.hold:
        return history
    if history.returns and repeats >= history.hold + FORGIVEN_AFTER_POLLS:
        history = replace(history, returns=0)
    return _believe(history, answer)


def _believe(history: FlapHistory, digest: str) -> FlapHistory:
    if digest == history.believed and not history.is_held:
        return history
    earlier = tuple(each for each in (history.believed, *history.earlier) if each and each != digest)
    return replace(history, believed=digest, earlier=earlier[:_DIGESTS_KEPT], is_held=False)
