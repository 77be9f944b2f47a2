"""Standard error: progress, notes, warnings, and the one message that ends a failed run."""

import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


def say(message: str) -> None:
    # Messages quote users' files, which must not steer the terminal.
    print("".join(c if c.isprintable() else ascii(c)[1:-1] for c in message), file=sys.stderr)


@contextmanager
def plain_messages() -> Iterator[None]:
    """Turn warnings and bad input into single lines, with no source code or traceback."""
    # Leaving by an exception removes scratch files, which the default handler would not.
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
            yield
    except (ValueError, OSError, MemoryError) as error:
        say(f"Error: {' '.join(str(error).splitlines()) or 'there is not enough memory.'}")
        sys.exit(1)
    finally:
        signal.signal(signal.SIGTERM, before)
