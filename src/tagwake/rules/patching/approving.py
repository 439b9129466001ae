"""Which digests `tagwake approve` means: the one that was typed, or else those that wait or were last rejected."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from tagwake.errors import BadInput, quoted
from tagwake.model.entry import Entry
from tagwake.model.labels import Verdict, fingerprint, rulings, verdict_on, verdict_text
from tagwake.model.reference import DIGEST, is_pinned
from tagwake.rules.patching.known import known_images, only_match, short_digest

_JUST_NOW = timedelta(minutes=10)
_WHOLE_DIGEST = 64  # digits


def chosen_fingerprint(entry: Entry, typed: str, waiting: Iterable[str] = ()) -> str:
    """A short digest is one of the images that wait, or that the workload has had."""
    text = typed.strip()
    if DIGEST.fullmatch(text) or is_pinned(text):
        return fingerprint("@" + text.rpartition("@")[2])
    if not (short := short_digest(text)):
        raise BadInput(f"{quoted(typed)} is not a digest, such as sha256:8168c15d... or its first 12 digits")
    digits = fingerprint(f"@sha256:{short}")
    if len(short) == _WHOLE_DIGEST:
        return digits
    known = _fingerprints(entry) | set(map(fingerprint, waiting))
    return only_match({each for each in known if each.startswith(digits)}, digits)


def unknown_digits(entry: Entry, typed: str) -> str | None:
    """Those of a short digest that the workload itself has no trace of."""
    short = short_digest(typed.strip())
    if short is None or len(short) == _WHOLE_DIGEST:
        return None
    digits = fingerprint(f"@sha256:{short}")
    return None if any(each.startswith(digits) for each in _fingerprints(entry)) else digits


def meant_without_a_digest(
    entry: Entry, waiting: Sequence[str], verdict: Verdict, now: datetime, *, is_complete: bool
) -> list[str]:
    """The images that wait, or else the last rejection. `is_complete` says that no other can be waiting.

    A first run may bring the next release to the gate, and a second run must not approve that one unseen.
    """
    labels, recent = entry.observed.labels, _just_approved(entry, now)
    approve = entry.workload.command("approve") + (" --now" if verdict is Verdict.APPROVED_NOW else "")
    if digests := list(dict.fromkeys(filter(None, map(fingerprint, waiting)))):
        new = [image for image in waiting if verdict_on(labels, fingerprint(image)) is not verdict]
        if new and (others := [digits for digits in recent if digits not in digests]):
            raise BadInput(
                f"{others[-1][:12]} has just been approved, and now {new[0]} waits; "
                f"to approve that too, name it: {approve} {new[0].partition('@')[2]}"
            )
        return digests
    if not entry.is_gated:
        return ruled_last(entry)
    last = ruled_last(entry) if rulings(labels) else []
    is_rejection = bool(last) and all(map(entry.rejects, last))
    if is_complete:
        is_repeat = bool(last) and all(each in recent and verdict_on(labels, each) is verdict for each in last)
        if is_rejection or is_repeat:
            return last
        raise BadInput(f"no release is waiting; to approve one all the same, name it: {approve} DIGEST")
    # Where an earlier digest can still roll, lifting a rejection by mistake would bring a bad image back.
    if is_rejection and verdict is Verdict.APPROVED and not (entry.asked.rules and entry.asked.rules.promotes):
        return last
    raise BadInput(f"it is not known what is waiting; pass --server, or name the digest: {approve} DIGEST")


def ruled_last(entry: Entry) -> list[str]:
    """One way back may reject several; a second run must not lift an older one too."""
    known = rulings(entry.observed.labels)
    if not known:
        raise BadInput("it has rejected no digest; to approve one all the same, name it")
    return [each.fingerprint for each in known if each.time == known[-1].time]


def _just_approved(entry: Entry, now: datetime) -> list[str]:
    """Either side of now, since another person's clock may have written it."""
    first, last = (verdict_text(Verdict.APPROVED, now + each).partition(".")[2] for each in (-_JUST_NOW, _JUST_NOW))
    approvals = (each for each in rulings(entry.observed.labels) if each.verdict is not Verdict.REJECTED)
    return [each.fingerprint for each in approvals if first <= each.time <= last]


def _fingerprints(entry: Entry) -> set[str]:
    had = {fingerprint(image) for images in known_images(entry, entry.observed.images).values() for image in images}
    return had | {each.fingerprint for each in rulings(entry.observed.labels)}
