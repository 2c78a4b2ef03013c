"""Parse a module with one kernel into a list of definitions."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import lru_cache
from itertools import pairwise

from warpmill.derive.syntax.code import Code, Patch, blocks, code_of, dotted, is_docstring, last_line
from warpmill.records.fingerprint import is_kernel
from warpmill.records.operators import operators_among
from warpmill.system.text import plain

_DERIVATIVES = ("wp.func_grad", "wp.func_replay")


class Kind(Enum):
    IMPORT = auto()
    # A statement that defines no name, such as one that sets an option of Warp's.
    SETTING = auto()
    VALUE = auto()
    CLASS = auto()
    HELPER = auto()
    # A custom gradient or replay. It goes by the name of the helper that it belongs to.
    DERIVATIVE = auto()
    KERNEL = auto()


@dataclass(frozen=True, kw_only=True)
class Definition:
    """One top-level statement of a module, with the comments above it."""

    text: str
    kind: Kind
    names: tuple[str, ...]
    # The global names that the definition may need.
    uses: frozenset[str]
    # Stored here because nodes are compared by identity: parsing the text again would give other nodes.
    code: Code = field(compare=False, repr=False)


def _kind_and_names(node: ast.stmt) -> tuple[Kind, list[str]]:
    match node:
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
            return Kind.IMPORT, [alias.asname or alias.name.partition(".")[0] for alias in aliases]
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return Kind.VALUE, [name]
        case ast.ClassDef(name=name):
            return Kind.CLASS, [name]
        case ast.FunctionDef(decorator_list=[ast.Call(func=f, args=[ast.Name(id=name)])]) if dotted(f) in _DERIVATIVES:
            return Kind.DERIVATIVE, [name]
        case ast.FunctionDef(name=name):
            return Kind.KERNEL if is_kernel(node) else Kind.HELPER, [name]
    return Kind.SETTING, []


def local_names(code: Code) -> list[str]:
    """List a function's parameters, then its variables."""
    stored = (name.id for name in code.find(ast.Name, code.node) if isinstance(name.ctx, ast.Store))
    return list(dict.fromkeys((*(arg.arg for arg in code.function.args.args), *stored)))


@lru_cache(maxsize=1024)
def definition(text: str) -> Definition:
    code = code_of(text)
    (kind, names), uses = _kind_and_names(code.node), set(code.names)
    if isinstance(code.node, ast.FunctionDef):
        uses.difference_update(local_names(code))
        uses.update(name.id for name in code.find(ast.Name, code.node.args))
        uses.update(operators_among(code.find(ast.AST, *code.node.body)))
    return Definition(text=text, kind=kind, names=tuple(names), uses=frozenset(uses), code=code)


@dataclass(frozen=True, kw_only=True)
class Program:
    """A module with one kernel. The kernel is always written last, after all that it may need."""

    others: tuple[Definition, ...]
    kernel: Definition

    @property
    def definitions(self) -> tuple[Definition, ...]:
        return (*self.others, self.kernel)

    @property
    def global_names(self) -> frozenset[str]:
        return frozenset(name for each in self.definitions for name in each.names)

    @property
    def source(self) -> str:
        parts = [self.definitions[0].text]
        for above, below in pairwise(self.definitions):
            close = above.kind is below.kind and above.kind in (Kind.IMPORT, Kind.SETTING, Kind.VALUE)
            parts += ["" if close else "\n" if below.kind is Kind.SETTING else "\n\n", below.text]
        return "".join(parts)

    def with_kernel(self, text: str) -> "Program":
        return replace(self, kernel=definition(text))

    def with_text(self, old: Definition, text: str) -> "Program":
        """Replace one definition with new text."""
        if old == self.kernel:
            return self.with_kernel(text)
        return replace(self, others=tuple(definition(text) if each == old else each for each in self.others))

    def needed_for(self, names: Iterable[str]) -> list[Definition]:
        """List the definitions of these names and of all that they use, in the module's order."""
        wanted, size = set(names), -1
        while size != len(wanted):
            size = len(wanted)
            for each in reversed(self.others):
                if not wanted.isdisjoint(each.names):
                    wanted |= each.uses
        return [each for each in self.others if not wanted.isdisjoint(each.names)]


def _one_statement_a_line(source: str) -> str:
    """Split `if a: b; c` into three lines, because edits move whole lines."""
    while True:
        code, patches = Code(source), []
        for statement in code.find(ast.stmt, code.module):
            start, parent = code.start(statement), code.parents[statement]
            before = source[code.line_start(statement.lineno) : start]
            if before.strip():
                block = next((block for block in blocks(parent) if statement in block), [statement])
                first, indent = block[0], code.indent(block[0].lineno)
                if source[code.line_start(first.lineno) : code.start(first)].strip():
                    indent = code.indent(getattr(parent, "lineno", first.lineno)) + "    "
                patches.append(Patch(start - len(before) + len(before.rstrip("; \t")), start, f"\n{indent}"))
        if not patches:
            return source
        source = code.patched(patches)


def _shares_lines(node: ast.AST, lines: list[str]) -> bool:
    statements = [statement for block in blocks(node) for statement in block]
    return any(lines[each.lineno - 1][: each.col_offset].strip() or _shares_lines(each, lines) for each in statements)


@lru_cache(maxsize=64)
def parse(source: str) -> Program | None:
    """Parse a module, or return None if it cannot be edited.

    It must have exactly one kernel, no setting that refers to that kernel, and no f-string in a function.
    """
    try:
        source = plain(source).rstrip() + "\n"
        module, lines = ast.parse(source), source.split("\n")
        if _shares_lines(module, lines):
            return parse(_one_statement_a_line(source))
        ends = [0, *map(last_line, module.body)]
        texts = ["\n".join(lines[first:last]).lstrip() + "\n" for first, last in pairwise(ends)]
        found = [definition(text) for text, node in zip(texts, module.body, strict=True) if not is_docstring(node)]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    kernels, others = [d for d in found if d.kind is Kind.KERNEL], [d for d in found if d.kind is not Kind.KERNEL]
    if len(kernels) != 1 or any(kernels[0].names[0] in each.uses for each in others if each.kind is Kind.SETTING):
        return None
    # Python 3.11 and 3.12 disagree on where the parts of an f-string are.
    if any(each.code.find(ast.JoinedStr, each.code.node) for each in found if each.kind in (Kind.KERNEL, Kind.HELPER)):
        return None
    return Program(others=tuple(others), kernel=kernels[0])
