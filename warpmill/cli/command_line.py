"""Hiding passwords in this process's command line, which every user of the machine can read."""

import ctypes
import os
import re
import sys
from itertools import pairwise

_URL_OPTIONS = (b"--db", b"--broker")
# In a URL's login, even if a character in it should have been escaped; and in its options.
_PASSWORDS = (re.compile(rb"(://[^:/]*:)([^/?]*|[^=]*)(?=@)"), re.compile(rb"((?:password|secret)=)([^&]*)"))


def _masked(word: bytes) -> bytes:
    for pattern in _PASSWORDS:
        word = pattern.sub(lambda found: found[1] + b"*" * len(found[2]), word)
    return word


def hide_passwords() -> None:
    """Overwrite the passwords of --db and --broker with asterisks, in the memory that /proc/PID/cmdline shows.

    Forked children inherit the result. `sys.argv` is a copy, and keeps the passwords.
    """
    words = [os.fsencode(word) for word in sys.orig_argv]
    given = b"\0".join(words)
    shown = b"\0".join(
        _masked(word) if before in _URL_OPTIONS or word.partition(b"=")[0] in _URL_OPTIONS else word
        for before, word in pairwise([b"", *words])
    )
    if shown != given:
        # The C library keeps the address of the first word, and the others follow it.
        start = ctypes.c_void_p.in_dll(ctypes.CDLL(None), "program_invocation_name")
        if ctypes.string_at(start, len(given)) == given:
            ctypes.memmove(start, shown, len(shown))
