"""Finds which lines of the Python each line of stored standalone code came from, by translating the kernel again."""

import ast
from typing import NamedTuple

from warpmill.records.standalone import StandaloneCode
from warpmill.records.targets import Target
from warpmill.reference.language.meanings import last_name
from warpmill.reference.language.module import Module
from warpmill.standalone.translate import PLAIN, Caution, translate
from warpmill.standalone.tree.sources import THREAD_INDEX, recording


class Origins(NamedTuple):
    """For each line of a text, the lines of the Python. The list is empty if they are not known."""

    forward: list[set[int]]
    backward: list[set[int]]


def _translated_like(module: Module, target: Target, stored: StandaloneCode) -> Origins:
    """Try the cautions in the order that the pipeline does, until one gives the stored texts."""
    found = Origins([], [])
    caution: Caution | None = PLAIN
    while caution:
        with recording() as record:
            code = translate(module, target, backward=stored.backward is not None, caution=caution).code
        if is_same := record.unmarked(code.forward) == stored.forward:
            found = Origins(record.lines(code.forward), [])
            if not (code.backward and stored.backward):
                break
            if record.unmarked(code.backward) == stored.backward:
                return found._replace(backward=record.lines(code.backward))
        caution = caution.raised(forward_passed=is_same)
    return found


def origins_of(source: str, target: Target, stored: StandaloneCode) -> Origins:
    """Map the stored texts to their source. A text gets no map unless today's translator writes it to the byte."""
    try:
        module = Module(source)
        origins = _translated_like(module, target, stored)
    except MemoryError:
        raise
    except Exception:
        # Another version of warpmill may have translated what this one cannot.
        return Origins([], [])
    calls = (node for node in ast.walk(module.kernel) if isinstance(node, ast.Call) and last_name(node) == "tid")
    first_call = sorted(node.lineno for node in calls)[:1]
    for lines in (lines for text in origins for lines in text if THREAD_INDEX in lines):
        lines.remove(THREAD_INDEX)
        lines.update(first_call)
    return origins
