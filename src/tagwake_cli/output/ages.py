"""Ages, as kubectl writes them."""

from datetime import timedelta

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "y": 365 * 86_400}
# Below so many of a unit, an age is written in these units.
_STEPS = (
    (2, "m", "s"),
    (10, "m", "ms"),
    (3, "h", "m"),
    (8, "h", "hm"),
    (2, "d", "h"),
    (8, "d", "dh"),
    (2, "y", "d"),
    (8, "y", "yd"),
)


def age_in_words(age: timedelta) -> str:
    """A time that another clock puts in the future is 0s."""
    rest, text = max(0, int(age.total_seconds())), ""
    for unit in next((units for limit, of, units in _STEPS if rest < limit * _SECONDS[of]), "y"):
        count, rest = divmod(rest, _SECONDS[unit])
        text += f"{count}{unit}" if count else ""
    return text or "0s"
