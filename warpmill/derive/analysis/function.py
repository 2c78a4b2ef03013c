"""Find what each statement of a function reads and writes."""

import ast
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

from warpmill.derive.analysis.inference import Scope, Typing, scope_of
from warpmill.derive.analysis.types import Numeric
from warpmill.derive.syntax.code import Code, arguments, dotted, head, root_name
from warpmill.derive.syntax.program import Program, local_names

# Builtins that write to their first argument, to any argument, and to the terminal.
_WRITES_FIRST = re.compile(
    r"(tile_)?atomic_\w+|tile_(store|scatter|stack_)\w*|array_store|rand[fiun]|sample_\w+|poisson|transform_set_\w+"
)
_WRITES_ANY = re.compile(r"\w+_next|volume_sample_grad\w*")
_REPORTS = re.compile(r"(wp\.)?(printf?|expect_\w+|breakpoint)")
# A mesh query with at least this many arguments returns its results by writing to them.
_QUERY_WITH_OUTPUTS = 7


@dataclass(frozen=True, kw_only=True)
class Effects:
    """What an expression does, or a statement without those under it. Using a view also uses its array."""

    reads: frozenset[str] = frozenset()
    # Variables that get a new value.
    binds: frozenset[str] = frozenset()
    # Variables and arrays that are changed in place.
    updates: frozenset[str]
    # Whether it prints or asserts.
    reports: bool
    # Whether it calls code that may do anything, as a native snippet may.
    opaque: bool

    @property
    def writes(self) -> frozenset[str]:
        return self.binds | self.updates

    @property
    def is_pure(self) -> bool:
        return not (self.updates or self.reports or self.opaque)


class Function:
    """A kernel or helper, with its types and the effects of its statements."""

    def __init__(self, code: Code, scope: Scope) -> None:
        self.code, self.scope, self.node = code, scope, code.function
        self.parameters = [arg.arg for arg in self.node.args.args]
        self.locals = local_names(code)
        self._local = frozenset(self.locals)
        self._effects: dict[ast.AST, Effects] = {}

    @cached_property
    def types(self) -> Typing:
        return Typing(self.code, self.scope)

    def variables_in(self, *roots: ast.AST) -> list[str]:
        """List the variables and parameters that appear in some code, in the order of the text."""
        return list(dict.fromkeys(name.id for name in self.code.find(ast.Name, *roots) if name.id in self._local))

    def holds_memory(self, name: str) -> bool:
        return self.scope.holds_memory(self.types.variables.get(name))

    @cached_property
    def _sharing(self) -> dict[str, frozenset[str]]:
        """Map each variable that may be a view to the variables whose memory it may share."""
        found: dict[str, frozenset[str]] = {}
        for statement in self.code.find(ast.Assign, self.node):
            value = statement.value
            is_copy = isinstance(value, ast.Call) and dotted(value.func).startswith(("wp.tile_load", "wp.tile_zeros"))
            if is_copy or not self.scope.holds_memory(self.types.of(value)):
                continue
            sources = [root_name(value)] if root_name(value) else self.variables_in(value)
            shared = {each for name in sources if self.holds_memory(name) for each in (name, *found.get(name, ()))}
            target = statement.targets[0]
            for name in map(root_name, target.elts if isinstance(target, ast.Tuple) else [target]):
                if name not in self.parameters and self.holds_memory(name):
                    found[name] = found.get(name, frozenset()) | shared
        return found

    def _with_shared(self, names: Iterable[str]) -> frozenset[str]:
        return frozenset(each for name in names for each in (name, *self._sharing.get(name, ()))) & self._local

    def effects(self, node: ast.stmt | ast.expr) -> Effects:
        if node not in self._effects:
            self._effects[node] = self._find_effects(node)
        return self._effects[node]

    def _find_effects(self, node: ast.stmt | ast.expr) -> Effects:
        reads, binds, updates = list[str](), list[str](), list[str]()
        reports, opaque = isinstance(node, ast.Assert), False
        for part in self.code.find(ast.expr, *(head(node) if isinstance(node, ast.stmt) else [node])):
            if isinstance(part, ast.Name):
                is_stored, parent = isinstance(part.ctx, ast.Store), self.code.parents[part]
                binds += [part.id] * is_stored
                # An array's shape does not depend on what was stored in it.
                is_measured = getattr(parent, "attr", "") == "shape" and part.id in self.parameters
                reads += [part.id] * (isinstance(parent, ast.AugAssign) or not (is_stored or is_measured))
            elif isinstance(part, ast.Subscript | ast.Attribute) and isinstance(part.ctx, ast.Store):
                updates.append(root_name(part))
            elif isinstance(part, ast.Call):
                call = self._call(part)
                updates += call.updates
                reports, opaque = reports or call.reports, opaque or call.opaque
        if isinstance(node, ast.AugAssign) and self.holds_memory(root_name(node.target)):
            updates.append(root_name(node.target))
        return Effects(
            reads=self._with_shared(reads),
            binds=frozenset(binds),
            updates=self._with_shared(updates),
            reports=reports,
            opaque=opaque,
        )

    def _call(self, call: ast.Call) -> Effects:
        name, given, changed = dotted(call.func), arguments(call), list[ast.expr]()
        builtin, reports, opaque = self.scope.builtin(call.func), bool(_REPORTS.fullmatch(name)), False
        if self.scope.helpers(name):
            for helper in (analysed(code, self.scope) for code in self.scope.callees(name, self.code)):
                summary = helper.summary
                bound = bound_arguments(helper.node, call)
                changed += [argument for parameter, argument in bound.items() if parameter in summary.updates]
                reports, opaque = reports or summary.reports, opaque or summary.opaque
        elif _WRITES_FIRST.fullmatch(builtin):
            changed = given[:1]
        elif isinstance(self.code.parents[call], ast.Expr) and not reports:
            changed, opaque = given, not builtin or not any(map(root_name, given))
        elif _WRITES_ANY.fullmatch(builtin) or (builtin.startswith("mesh_query") and len(given) >= _QUERY_WITH_OUTPUTS):
            changed = given
        elif not builtin and not isinstance(self.types.of(call), Numeric) and name not in ("range", "type"):
            # The callee is held in a variable or chosen by wp.static, so assume that it writes to every array.
            changed = [argument for argument in given if self.scope.holds_memory(self.types.of(argument))]
        return Effects(updates=frozenset(map(root_name, changed)), reports=reports, opaque=opaque)

    def effects_under(self, statements: Iterable[ast.stmt]) -> Effects:
        """Combine the effects of these statements and of all under them."""
        parts = [self.effects(each) for each in self.code.find(ast.stmt, *statements)]
        return Effects(
            reads=frozenset(name for part in parts for name in part.reads),
            binds=frozenset(name for part in parts for name in part.binds),
            updates=frozenset(name for part in parts for name in part.updates),
            reports=any(part.reports for part in parts),
            opaque=any(part.opaque for part in parts),
        )

    @cached_property
    def summary(self) -> Effects:
        """The effects that a caller sees. `updates` holds the parameters through which the function writes."""
        is_native = any("func_native" in self.code.of(decorator) for decorator in self.node.decorator_list)
        inner = self.effects_under(self.node.body)
        updates = frozenset(
            arg.arg
            for arg in self.node.args.args
            if self.holds_memory(arg.arg)
            and (is_native or arg.arg in (inner.writes if is_reference(arg) else inner.updates))
        )
        return Effects(updates=updates, reports=inner.reports, opaque=is_native or inner.opaque)

    @cached_property
    def outputs(self) -> list[str]:
        return [name for name in self.parameters if name in self.summary.updates]

    def writes_output(self, statement: ast.stmt) -> bool:
        return not self.effects(statement).updates.isdisjoint(self.outputs)

    @cached_property
    def set_once(self) -> set[str]:
        """The parameters that are never written, and the variables that only one statement writes."""
        writes = Counter(name for each in self.code.statements for name in self.effects(each).writes)
        return {name for name in self.locals if writes[name] == (name not in self.parameters)}


def is_reference(parameter: ast.arg) -> bool:
    return isinstance(parameter.annotation, ast.Subscript) and dotted(parameter.annotation.value) == "wp.ref"


def bound_arguments(helper: ast.FunctionDef, call: ast.Call) -> dict[str, ast.expr]:
    """Map each parameter to the call's argument for it. Parameters left to their defaults are missing."""
    positional = dict(zip((arg.arg for arg in helper.args.args), call.args, strict=False))
    return positional | {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}


@lru_cache(maxsize=256)
def analysed(code: Code, scope: Scope) -> Function:
    """Analyse a function, or return the analysis that was made of it before."""
    return Function(code, scope)


def kernel_of(program: Program) -> Function:
    return analysed(program.kernel.code, scope_of(program.others))
