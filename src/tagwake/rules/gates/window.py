"""`windows`: releases go only while somebody is there to watch."""

from tagwake.model.windows import Window
from tagwake.rules.gates import Offer
from tagwake.rules.gates.keys import ListKey, one_or_a_list
from tagwake.rules.gates.window_syntax import PLAIN_WINDOW, parse_windows
from tagwake.rules.reasons import GateReason, Hold, time_in_words


class Reasons(GateReason):
    """Why this gate holds a release."""

    OUTSIDE_WINDOWS = "the next window, {window}, opens at {until}"


KEY: ListKey[tuple[Window, ...]] = ListKey(
    "windows",
    parse_windows,
    (),
    "Releases go only at these times, such as Mon-Thu 09:00-16:00 Europe/Berlin.",
    one_or_a_list(PLAIN_WINDOW),
)


def check(offer: Offer) -> Hold | None:
    windows = KEY.of(offer.rules)
    if any(each.is_open(offer.now) for each in windows):
        return None
    opens, text = min((each.next_opening(offer.now), each.text) for each in windows)
    return Hold(Reasons.OUTSIDE_WINDOWS.format(window=text, until=time_in_words(opens)), opens)
