"""One target under atheris: `python -m tools.fuzz.engine TARGET [libFuzzer's flags] CORPUS|FILE`."""

import sys
import time

import atheris

with atheris.instrument_imports(include=["tagwake"]):
    from tagwake.indexing.entries import MAX_ANNOTATION_CHARACTERS
    from tools.fuzz.targets import TARGETS

_SLOW = 2.0  # seconds of CPU, instrumented, so that a busy machine is no finding
_MARK = "\x1f"


def stretched(text: str) -> str:
    """Mutation alone never makes a long run, which is what a slow pattern needs. So marks ask for one.

    What stands between two, or the character before one, is repeated up to the limit of an annotation.
    """
    match text.split(_MARK):
        case [before, after] if before:
            run = before[-1]
        case [before, run, after] if run:
            pass
        case _:
            return text
    return before + run * ((MAX_ANNOTATION_CHARACTERS - len(text)) // len(run)) + after


def try_input(data: bytes) -> None:
    # Bytes that are not UTF-8 arrive as they would in a command's arguments.
    text = stretched(data.decode(errors="surrogateescape"))
    started = time.process_time()
    target.check(text)
    took = time.process_time() - started
    assert took < _SLOW, f"{len(text)} characters took {took:.1f} s"


target = TARGETS[sys.argv.pop(1)]
atheris.Setup(sys.argv, try_input)
atheris.Fuzz()
