"""Checking that every name which a live kernel uses has its true value.

Warp cannot be left to find out, because it takes an unbound name for its own builtin of that name.
"""

import ast
import inspect
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import warp as wp

from warpmill.ingest.child.lifting.choices import generate_original
from warpmill.ingest.child.lifting.module import written_overloads
from warpmill.ingest.child.lifting.rewriting import closure_of
from warpmill.ingest.child.partial.aliasing import contents
from warpmill.ingest.child.partial.analysis import CONFIG, options_of
from warpmill.ingest.child.partial.modules import ABSENT, Unknown, namespace_of
from warpmill.ingest.child.partial.runner import Runner, evaluate
from warpmill.ingest.child.partial.statements import Statement
from warpmill.ingest.child.partial.uses import DottedName, Scope, annotations_of, last_name, uses_when_called
from warpmill.records.operators import operators_among


@lru_cache(maxsize=4096)
def _names_in(source: str) -> tuple[list[DottedName], set[str]]:
    """Return the dotted names that a function uses, and the names of the helpers that its operators may call."""
    definition = ast.parse(source).body[0]
    if not isinstance(definition, ast.FunctionDef):
        return [], set()
    uses = uses_when_called(definition, "") | Scope("", (*annotations_of(definition), *definition.args.defaults)).uses
    return sorted({use.path for use in uses if use.path}), set(operators_among(ast.walk(definition)))


def unknowns_of(kernel: Any, runner: Runner) -> list[Unknown]:
    """List the unknown values that the kernel depends on, through its helpers and Warp's settings too."""
    with runner.importer.tracker.recording() as noticed:
        for state in (CONFIG, options_of(kernel.func.__module__)):
            if state in runner.states:
                noticed.append(replace(runner.states[state], name=state))
        if id(kernel) in runner.objects:
            noticed.append(runner.objects[id(kernel)][1])
        runs_python = _follow([kernel], runner, noticed)
        if runs_python and not noticed:
            # A `wp.static` in a loop calls Python code only when the kernel is generated.
            for concrete in kernel.overloads.values() if kernel.is_generic else [kernel]:
                with suppress(Exception):
                    generate_original(concrete)
    return noticed


def unknowns_of_primal(statement: Statement, runner: Runner) -> list[Unknown]:
    """List the unknowns of the helper whose gradient or replay is declared here, since Warp builds it at once."""
    with runner.importer.tracker.recording() as noticed:
        for decorator in getattr(statement.node, "decorator_list", ()):
            if last_name(decorator) in ("func_grad", "func_replay"):
                with suppress(Exception):
                    _follow([*_helpers(evaluate(runner.namespace(statement), decorator.args[0]))], runner, noticed)
    return noticed


def _follow(owners: list[Any], runner: Runner, noticed: list[Unknown]) -> bool:
    """Add the unknowns of these functions and all helpers they reach. Return whether any names a plain function."""
    runs_python = False
    for owner in owners:
        for name, value in _named_by(owner, runner, noticed):
            for part in contents(value).values():
                if id(part) in runner.objects:
                    noticed.append(replace(runner.objects[id(part)][1], name=name))
                runs_python |= inspect.isfunction(part) and namespace_of(part) is not None
                owners += (helper for helper in _helpers(part) if helper not in owners)
    return runs_python


def _helpers(value: Any) -> Iterator[Any]:
    if isinstance(value, wp.Function) and value.func is not None:
        for overload in written_overloads(value):
            yield from filter(None, (overload, overload.custom_grad_func, overload.custom_replay_func))


def _ask_for_absent_attribute(value: Any) -> None:
    """Run a module's own `__getattr__`, if it has one, as Warp will for each module in a dotted name."""
    module = namespace_of(value) if inspect.ismodule(value) else None
    if module and ("__getattr__" in module.values or "__getattr__" in module.unknowns):
        with suppress(Exception):
            hasattr(value, "_absent")


def _named_by(owner: Any, runner: Runner, noticed: list[Unknown]) -> Iterator[tuple[str, Any]]:
    """Yield each outside name that a kernel or helper uses, with its value. Unknown ones go to `noticed`."""
    namespace, closure = namespace_of(owner.func), closure_of(owner.func)
    if namespace is None:
        return
    paths, operators = _names_in(owner.adj.source)
    bound = operators & {*namespace.unknowns, *namespace.values, *closure}
    for first, *rest in (*paths, *((name,) for name in sorted(bound))):
        if first not in closure and (unknown := namespace.why_unknown(first)):
            noticed.append(replace(unknown, name=first))
            continue
        value = closure.get(first, namespace.values.get(first, ABSENT))
        for name in rest:
            if id(value) in runner.objects:
                break
            _ask_for_absent_attribute(value)
            try:
                value = getattr(value, name)
            except Exception:
                # If the attribute is unknown, the tracker has noted that.
                break
        yield ".".join((first, *rest)), value
