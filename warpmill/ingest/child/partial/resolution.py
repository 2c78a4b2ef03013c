"""Whether all that a live kernel names has its true value.

Warp cannot be left to find out: it takes a name that is not there for its own builtin of that name.
"""

import ast
import inspect
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import warp as wp

from warpmill.ingest.child.lifting.choices import original_of
from warpmill.ingest.child.lifting.module import written_overloads
from warpmill.ingest.child.lifting.rewriting import closure_of
from warpmill.ingest.child.partial.aliasing import contents
from warpmill.ingest.child.partial.analysis import CONFIG, options_of
from warpmill.ingest.child.partial.modules import ABSENT, Unknown, namespace_of
from warpmill.ingest.child.partial.runner import Runner, evaluate
from warpmill.ingest.child.partial.statements import Statement
from warpmill.ingest.child.partial.uses import Path, Scope, annotations_of, last_name, uses_when_called
from warpmill.records.operators import operators_among


@lru_cache(maxsize=4096)
def _names_in(source: str) -> tuple[list[Path], set[str]]:
    definition = ast.parse(source).body[0]
    if not isinstance(definition, ast.FunctionDef):
        return [], set()
    uses = uses_when_called(definition, "") | Scope("", (*annotations_of(definition), *definition.args.defaults)).uses
    return sorted({use.path for use in uses if use.path}), set(operators_among(ast.walk(definition)))


def unknowns_of(kernel: Any, runner: Runner) -> list[Unknown]:
    with runner.importer.tracker.recording() as met:
        for state in (CONFIG, options_of(kernel.func.__module__)):
            if state in runner.states:
                met.append(replace(runner.states[state], name=state))
        if id(kernel) in runner.objects:
            met.append(runner.objects[id(kernel)][1])
        runs_python = _follow([kernel], runner, met)
        if runs_python and not met:
            # A `wp.static` in a loop calls it only now.
            for concrete in kernel.overloads.values() if kernel.is_generic else [kernel]:
                with suppress(Exception):
                    original_of(concrete)
    return met


def unknowns_of_primal(statement: Statement, runner: Runner) -> list[Unknown]:
    """Of the helper for which the statement declares a gradient or a replay, since Warp builds that helper at once."""
    with runner.importer.tracker.recording() as met:
        for decorator in getattr(statement.node, "decorator_list", ()):
            if last_name(decorator) in ("func_grad", "func_replay"):
                with suppress(Exception):
                    _follow([*_helpers(evaluate(runner.namespace(statement), decorator.args[0]))], runner, met)
    return met


def _follow(owners: list[Any], runner: Runner, met: list[Unknown]) -> bool:
    """Through every helper that they reach. Gives whether any of them names a plain function of the program."""
    runs_python = False
    for owner in owners:
        for name, value in _named_by(owner, runner, met):
            for part in contents(value).values():
                if id(part) in runner.objects:
                    met.append(replace(runner.objects[id(part)][1], name=name))
                runs_python |= inspect.isfunction(part) and namespace_of(part) is not None
                owners += (helper for helper in _helpers(part) if helper not in owners)
    return runs_python


def _helpers(value: Any) -> Iterator[Any]:
    if isinstance(value, wp.Function) and value.func is not None:
        for overload in written_overloads(value):
            yield from filter(None, (overload, overload.custom_grad_func, overload.custom_replay_func))


def _ask_for_absent_attribute(value: Any) -> None:
    """As Warp will of each module on a path, which runs the module's own `__getattr__` if it has one."""
    module = namespace_of(value) if inspect.ismodule(value) else None
    if module and ("__getattr__" in module.values or "__getattr__" in module.unknowns):
        with suppress(Exception):
            hasattr(value, "_absent")


def _named_by(owner: Any, runner: Runner, met: list[Unknown]) -> Iterator[tuple[str, Any]]:
    namespace, closure = namespace_of(owner.func), closure_of(owner.func)
    if namespace is None:
        return
    paths, operators = _names_in(owner.adj.source)
    bound = operators & {*namespace.unknowns, *namespace.values, *closure}
    for first, *rest in (*paths, *((name,) for name in sorted(bound))):
        if first not in closure and (unknown := namespace.why_unknown(first)):
            met.append(replace(unknown, name=first))
            continue
        value = closure.get(first, namespace.values.get(first, ABSENT))
        for name in rest:
            if id(value) in runner.objects:
                break
            _ask_for_absent_attribute(value)
            try:
                value = getattr(value, name)
            except Exception:
                # If the attribute is unknown, the tracker has it.
                break
        yield ".".join((first, *rest)), value
