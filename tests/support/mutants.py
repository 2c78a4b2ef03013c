"""Seeded faults in IR, to show that the checks can fail."""

import dataclasses
import random
import re
from typing import NamedTuple

from warpmill.checking.oracle import oracle_for
from warpmill.compiler.isolation import answer_each
from warpmill.compiler.protocol import Build, Fault, Generate
from warpmill.records.results import Check
from warpmill.records.states import CheckLevel, Verdict
from warpmill.records.targets import CPU, NATIVE

_SWAPS = {"add": "sub", "sub": "add", "min": "max", "max": "min", "sin": "cos", "cos": "sin"}
_FLIPS = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
UNJUDGED = Check(kernel_id="", level=CheckLevel.RUN, forward_check=Verdict.NOT_RUN, backward_check=Verdict.NOT_RUN)
# For each kind: the function that it changes, what it looks for, and what it puts there.
KINDS = {
    "swapped operator": ("forward", rf"= wp::({'|'.join(_SWAPS)})\(", lambda m: f"= wp::{_SWAPS[m[1]]}("),
    "changed constant": (
        "forward",
        r"(const wp::float(?:32|64) var_\d+ = )(-?[\d.]+);",
        lambda m: f"{m[1]}{float(m[2]) + 0.5};",
    ),
    "dropped store": ("forward", r".*wp::(array_store|atomic_\w+|tile_store)\b.*\n", lambda _: ""),
    "flipped condition": ("forward", r"(= \(var_\w+ )([<>]=?|[=!]=) ", lambda m: f"{m[1]}{_FLIPS[m[2]]} "),
    "dropped adjoint line": ("backward", r" *(wp::)?adj_\w+\(.*\n", lambda _: ""),
}


class Mutant(NamedTuple):
    kind: str
    kernel: object
    line: str
    caught: bool
    generated: object


def _changes_a_gradient(line, code):
    """Whether an adjoint line carries a float gradient. Those of indices, counts and constants do nothing."""
    variables = re.findall(r"\badj_(\w+)(?=[,)])", line)
    whole = rf"(?:wp::(?:u?int\d+|range_t)|bool|array_t<(?:wp::u?int\d+|bool)>) adj_({'|'.join(variables)})\b"
    discrete = set(re.findall(whole, code))
    constant = {name for name in variables if re.search(rf"const \S+ var_{name} =", code)}
    # The last adjoint named is the result's, and the rest are where its gradient goes.
    return bool(variables) and variables[-1] not in discrete and bool(set(variables[:-1]) - discrete - constant)


def _mutate(ir, kind, dice):
    part, pattern, replacement = KINDS[kind]
    code = getattr(ir, part) or ""
    places = list(re.finditer(pattern, code))
    if part == "backward":
        places = [place for place in places if _changes_a_gradient(place[0], code)]
    if kind == "changed constant":
        # Warp declares some constants that it never uses.
        places = [place for place in places if len(re.findall(rf"\b{place[1].split()[2]}\b", code)) > 1]
    if not places:
        return None
    place = dice.choice(places)
    changed = code[: place.start()] + replacement(place) + code[place.end() :]
    line = code[code.rfind("\n", 0, place.start() + 1) + 1 :].partition("\n")[0].strip()
    return dataclasses.replace(ir, **{part: changed}), line


def _catches(compiler, checks):
    """For each pair of an oracle and some IR, yield whether the check fails, or None if the IR does not compile."""
    for start in range(0, len(checks), 40):
        batch = checks[start : start + 40]
        items = [(made, oracle.launches(False, made.ir.backward is not None)) for oracle, made in batch]
        for (oracle, _), outcome in zip(batch, answer_each(compiler, Build(backend=NATIVE), items), strict=True):
            if isinstance(outcome, Fault):
                yield outcome.stage == "run" or None
            else:
                yield oracle.judge(outcome, UNJUDGED).mismatch is not None


def mutants(compiler, kernels, seed=0):
    """Seed a fault of each kind in every kernel that has a place for it, and yield whether the checks catch it.

    Kernels that fail their check as they are get no fault, since any would seem to be caught.
    """
    made = answer_each(compiler, Generate(target=CPU), [kernel.source for kernel in kernels])
    judged = [(kernel, oracle_for(kernel.source), own) for kernel, own in zip(kernels, made, strict=True)]
    judged = [each for each in judged if not isinstance(each[1], str)]
    dice, found = random.Random(seed), []
    for (kernel, oracle, own), fails in zip(judged, _catches(compiler, [each[1:] for each in judged]), strict=True):
        for kind, (part, *_) in KINDS.items():
            mutated = (part == "forward" or oracle.case.expected_grads) and _mutate(own.ir, kind, dice)
            if mutated and not fails:
                found.append((Mutant(kind, kernel, mutated[1], False, dataclasses.replace(own, ir=mutated[0])), oracle))
    checks = [(oracle, mutant.generated) for mutant, oracle in found]
    for (mutant, _), caught in zip(found, _catches(compiler, checks), strict=True):
        # One that does not compile says nothing about the checks.
        if caught is not None:
            yield mutant._replace(caught=caught)


def ever_shows(compiler, mutant, cases):
    """Whether any of so many other test cases catches it. If none does, it most likely changes no result."""
    oracles = [oracle_for(mutant.kernel.source, salt=str(n)) for n in range(cases)]
    return any(_catches(compiler, [(oracle, mutant.generated) for oracle in oracles if not isinstance(oracle, str)]))
