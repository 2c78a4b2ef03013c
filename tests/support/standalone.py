"""Standalone texts that are written once for both targets, with a few words in capitals for what differs."""

import re

from warpmill.records.standalone import StandaloneCode

_SPELLINGS = {
    "cpu": {
        "DEVICE ": "",
        "INCLUDE": "#include <math.h>",
        "KERNEL": 'extern "C" void',
        r"EACH\((.*?)\)": r"for (int tid = 0; tid < \1; ++tid)",
        r"ADD\((.*?), (.*?)\);": r"\1 += \2;",
    },
    "cuda": {
        "DEVICE": "__device__",
        "INCLUDE": "",
        "KERNEL": 'extern "C" __global__ void',
        r"EACH\((.*?)\)": r"if (int tid = blockIdx.x * blockDim.x + threadIdx.x; tid < \1)",
        r"ADD\((.*?), (.*?)\);": r"atomicAdd(&\1, \2);",
    },
}


def spelled(text, target):
    for pattern, spelling in _SPELLINGS[target].items():
        text = re.sub(pattern, spelling, text)
    return text


def code_for(code, target, *edits):
    """Make each edit, a pair of an old and a new text, and spell the code for the target."""
    parts = vars(code)
    for old, new in edits:
        assert old in code.text, old
        parts = {name: part and part.replace(old, new) for name, part in parts.items()}
    return StandaloneCode(**{name: part and spelled(part, target) for name, part in parts.items()})
