"""The inline edit: replace a call with the helper's body."""

import ast
from collections.abc import Callable, Sequence

from warpmill.derive.analysis.function import Function, analysed, bound_arguments, is_reference, kernel_of
from warpmill.derive.edits.naming import fresh, name_the_rest, spelling, subject
from warpmill.derive.syntax.code import Code, code_of, dotted, head, is_docstring, is_literal, last_line
from warpmill.derive.syntax.comments import dropping, first_line, mentions
from warpmill.derive.syntax.program import Program
from warpmill.derive.syntax.writing import dedented, flat, indented, reindented, substitution, substitutions
from warpmill.records.rng import Rng

# Each early return costs a level of nesting.
_MOST_RETURNS = 4
_MOST_STATEMENTS = 80
# Takes a returned expression, and gives the lines that replace the return statement.
_Sink = Callable[[str], str]


class _UnstructuredError(Exception):
    """Raised for a return that branches alone cannot replace, such as one in a loop."""


def _always_returns(block: Sequence[ast.stmt]) -> bool:
    last = block[-1] if block else None
    return isinstance(last, ast.Return) or (
        isinstance(last, ast.If) and _always_returns(last.body) and _always_returns(last.orelse)
    )


def _without_returns(code: Code, block: Sequence[ast.stmt], sink: _Sink) -> str:
    """Write a block without returns. The code after a branch that returns moves into the other branch."""
    text = ""
    for position, statement in enumerate(block):
        top = first_line(code, statement)
        text += "\n" if text and not code.lines[top - 2].strip() else ""
        text += dedented(code, top, statement.lineno - 1)
        if isinstance(statement, ast.Return):
            return text + sink(flat(code, statement.value) if statement.value else "")
        if not code.find(ast.Return, statement):
            own = dedented(code, statement.lineno, last_line(statement))
            text += own.removeprefix("el") if code.is_elif(statement) else own
            continue
        if not isinstance(statement, ast.If):
            raise _UnstructuredError
        rest, arms = block[position + 1 :], (statement.body, statement.orelse)
        if rest and not any(map(_always_returns, arms)):
            raise _UnstructuredError
        then, otherwise = ([*arm, *([] if _always_returns(arm) else rest)] for arm in arms)
        unit, other = code.indent_unit, _without_returns(code, otherwise, sink)
        text += f"if {flat(code, statement.test)}:\n"
        text += indented(_without_returns(code, then, sink).rstrip() or "pass", unit)
        is_chain = other.startswith("if ") and len(code_of(other).module.body) == 1
        return text + (f"el{other}" if is_chain else other.strip() and f"else:\n{indented(other, unit)}")
    return text


def _can_hoist(kernel: Function, call: ast.Call) -> bool:
    """Say whether the call is made exactly once, before anything else in its statement has an effect."""
    code, statement = kernel.code, kernel.code.statement_of(call)
    if isinstance(statement, ast.While) or code.is_elif(statement):
        return False
    around = [outer for outer in code.ancestors(call) if isinstance(outer, ast.expr)]
    for inner, outer in zip([call, *around], around, strict=False):
        if isinstance(outer, ast.IfExp) or (isinstance(outer, ast.BoolOp) and outer.values[0] is not inner):
            return False
    others = (each for each in code.find(ast.Call, *head(statement)) if each is not call and each not in around)
    return all(kernel.effects(each).is_pure for each in others) and (not around or kernel.effects(call).is_pure)


def _bind(kernel: Function, helper: Function, call: ast.Call, taken: set[str]) -> tuple[dict[str, str], str]:
    """Return the text that replaces each parameter, and the lines that first evaluate the complex arguments."""
    code, given = helper.code, bound_arguments(helper.node, call)
    defaults = dict(zip(reversed(helper.parameters), reversed(helper.node.args.defaults), strict=False))
    effects, uses = helper.effects_under(helper.node.body), [n.id for n in code.find(ast.Name, *helper.node.body)]
    texts, lines = {}, ""
    for name in helper.parameters:
        argument = given.get(name) or defaults[name]
        text = flat(kernel.code if name in given else code, argument)
        is_changed = name in effects.binds or (name in effects.updates and not helper.holds_memory(name))
        is_once = uses.count(name) < 2 and kernel.effects(call).is_pure and len(code.statements) < 3
        if not is_changed and (dotted(argument) or is_literal(argument) or is_once):
            texts[name] = text
            continue
        texts[name] = fresh(name, taken, helper.node.name)
        taken.add(texts[name])
        # A loop may change a variable only if it does not start as a constant.
        cast = spelling(kernel, helper.types.variables[name]) if is_changed and is_literal(argument) else None
        lines += f"{texts[name]} = {f'{cast}({text})' if cast else text}\n"
    return texts, lines


def _renamed(helper: Function, texts: dict[str, str]) -> Code:
    """Rewrite the helper with these texts for its names, and without the comments that this makes false."""
    code = helper.code
    gone = {name for name, text in texts.items() if text != name} | {helper.node.name, "return", "Return", "returns"}
    docstrings = [code.deleting(s) for s in helper.node.body[:-1] if is_docstring(s)]
    patches = [*substitutions(code, texts, *helper.node.body), *dropping(code, lambda text: mentions(text, gone))]
    return code_of(code.patched([*patches, *docstrings]))


def inlined(program: Program, call: ast.Call) -> Program | None:
    """Inline one of the kernel's calls, or return None if that cannot be done."""
    kernel = kernel_of(program)
    code, found = kernel.code, kernel.scope.plain_helper(dotted(call.func))
    if found is None or any(map(is_reference, found.function.args.args)):
        return None
    helper, statement = analysed(found, kernel.scope), code.statement_of(call)
    if not (found.names - set(helper.locals)).isdisjoint(kernel.locals):
        return None
    taken = {*code.names, *program.global_names}
    texts, prelude = _bind(kernel, helper, call, taken)
    returns, is_whole = found.find(ast.Return, found.node), getattr(statement, "value", None) is call
    target = statement.targets[0] if is_whole and isinstance(statement, ast.Assign) else None
    if target and len(returns) == 1 and returns[0].value:
        # The returned variable can use the caller's name for it from the start, which saves a copy.
        pairs = zip(*(getattr(side, "elts", [side]) for side in (returns[0].value, target)), strict=False)
        for inner, outer in ((dotted(inner), outer) for inner, outer in pairs):
            is_own = inner in helper.locals and inner not in texts
            if is_own and isinstance(outer, ast.Name) and outer.id not in kernel.variables_in(call):
                texts[inner] = outer.id
    name_the_rest(helper, texts, taken, helper.node.name)
    body = _renamed(helper, texts)
    block, final, value = body.function.body, body.function.body[-1], ""
    if isinstance(statement, ast.Expr) and is_whole:
        if any(each.value for each in returns):
            return None
        is_last = statement is kernel.node.body[-1]
        text = dedented(body, first_line(body, block[0]), last_line(final)) if is_last else _body_assigning(body, "")
    elif isinstance(target, ast.Name | ast.Tuple):
        text = _body_assigning(body, flat(code, target))
    elif len(returns) == 1 and isinstance(final, ast.Return) and final.value:
        text, value = _body_assigning(body, ""), flat(body, final.value)
    else:
        value = fresh(subject(helper.node.name) or "result", taken)
        text = _body_assigning(body, value)
    if text is None or ((prelude + text).strip() and not _can_hoist(kernel, call)):
        return None
    text = indented(reindented(prelude + text, body.indent_unit, code.indent_unit), code.indent(statement.lineno))
    if not value:
        return program.with_kernel(code.patched([code.replacing_lines(statement.lineno, last_line(statement), text)]))
    return program.with_kernel(code.patched([code.inserting(statement.lineno, text), substitution(code, call, value)]))


def _body_assigning(body: Code, target: str) -> str | None:
    """Write the body with each returned value assigned to `target`, or dropped if `target` is empty."""

    def assigning(value: str) -> str:
        if not target:
            return ""
        sides = [code_of(text) for text in (target, value)]
        items = [[side.of(item) for item in getattr(head(side.node)[0], "elts", head(side.node))] for side in sides]
        if len(items[0]) != len(items[1]):
            return f"{target} = {value}\n"
        pairs = [pair for pair in zip(*items, strict=True) if pair[0] != pair[1]]
        if any(mentions(right, [left for left, _ in pairs[:n]]) for n, (_, right) in enumerate(pairs)):
            return f"{target} = {value}\n"
        return "".join(f"{left} = {right}\n" for left, right in pairs)

    try:
        return _without_returns(body, body.function.body, assigning)
    except _UnstructuredError:
        return None


def _reads_well(kernel: Function, call: ast.Call) -> bool:
    """Refuse a helper that is long or has many returns, or in which constant arguments would decide a test."""
    code = kernel.scope.plain_helper(dotted(call.func))
    if code is None or len(code.statements) > _MOST_STATEMENTS or len(code.find(ast.Return, code.node)) > _MOST_RETURNS:
        return False
    given = bound_arguments(code.function, call)
    varying = {name for name, argument in given.items() if kernel.variables_in(argument)}
    constant = {arg.arg for arg in code.function.args.args} - varying
    tests = (*(each.test for each in code.find(ast.If, code.node)), *code.find(ast.Compare, code.node))
    helper = analysed(code, kernel.scope)
    return not any(names and set(names) <= constant for names in map(helper.variables_in, tests))


def inline_helper(program: Program, rng: Rng) -> Program | None:
    kernel = kernel_of(program)
    calls = rng.shuffled(kernel.code.find(ast.Call, *kernel.node.body))
    return next(filter(None, (inlined(program, call) for call in calls if _reads_well(kernel, call))), None)
