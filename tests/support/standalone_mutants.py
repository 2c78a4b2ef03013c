"""Seeded faults in standalone code, to show that its check can fail."""

import random
import re
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from tests.support.standalone import check_texts

_SWAPS = {" + ": " - ", " - ": " + ", "fminf": "fmaxf", "fmaxf": "fminf", "sinf": "cosf", "cosf": "sinf"}
_FLIPS = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_STORE = r"(?m)^ +(?:\w+\[.*\] [-+]?= .*|atomic\w+\(.*\));$"
# For each kind: the text that it changes, what it looks for, and what it puts there.
KINDS = {
    "swapped operator": ("forward", "|".join(map(re.escape, _SWAPS)), lambda m: _SWAPS[m[0]]),
    "changed constant": ("forward", r"(?<![\w.])\d+\.\d+(?=f)", lambda m: str(float(m[0]) + 0.5)),
    "dropped store": ("forward", _STORE, lambda _: ""),
    "flipped condition": ("forward", r"(if \([^()]* )([<>]=?|[=!]=) ", lambda m: f"{m[1]}{_FLIPS[m[2]]} "),
    "dropped gradient line": ("backward", rf"{_STORE}|^ +d_\S+ [-+*]= .*;$", lambda _: ""),
    "negated gradient": ("backward", r"(?<=[=*] )d_\w+(?=[ ;)])", lambda m: f"(-{m[0]})"),
}


class Mutant(NamedTuple):
    kind: str
    source: str
    line: str
    caught: bool = False


def _mutate(code, kind, dice):
    part, pattern, replacement = KINDS[kind]
    text = re.sub(r"//.*", "", getattr(code, part) or "")
    # The library's functions, which a backward text starts with, would hide faults in parts that are never reached.
    start = max((found.end() for found in re.finditer(r"(?ms)^[^\n]*\binline .*?\}$", text)), default=0)
    if not (places := [place for place in re.finditer(pattern, text) if place.start() >= start]):
        return None
    place = dice.choice(places)
    line = text[text.rfind("\n", 0, place.start() + 1) + 1 :].partition("\n")[0].strip()
    return replace(code, **{part: text[: place.start()] + replacement(place) + text[place.end() :]}), line


def mutants(compiler, target, rows, seed=0):
    """Seed a fault of each kind in every text that has a place for it. `rows` are as `check_texts` takes them."""
    dice, made, texts = random.Random(seed), [], []
    for source, cases, code in rows:
        for kind, (part, *_) in KINDS.items():
            if mutated := _mutate(code if part == "backward" else replace(code, backward=None), kind, dice):
                made.append(Mutant(kind, source, mutated[1]))
                texts.append((source, cases, mutated[0]))
    # In small batches, since a text that crashes or never ends has the rest of its batch compiled again.
    batches = (check_texts(compiler, target, texts[start : start + 12]) for start in range(0, len(texts), 12))
    for mutant, verdicts in zip(made, chain.from_iterable(batches), strict=True):
        # One that does not compile says nothing about the check.
        if verdicts.launched or not verdicts.failure or "error" not in verdicts.failure:
            yield mutant._replace(caught=verdicts.failure is not None)
