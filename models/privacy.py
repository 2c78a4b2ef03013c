"""Keeping a captured program's numbers out of what is said about its kernels."""

import re

# The part of a mismatch's description that follows the array's name.
_VALUES = re.compile(r"\[[\d, ]*\] is \S+, expected \S+ \(\d+ of \d+ numbers differ\)")


def without_values(message: str, ran: bool) -> str:
    """Take the values out of a check's detail or a failure's message.

    If the kernel did not run to its end, the message may quote anything, so only its opening words are kept.
    """
    return _VALUES.sub(" differs from the reference", message) if ran else re.split(r": |\n", message)[0]
