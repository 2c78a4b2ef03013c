"""Reading `.recipes` files into a Library. They have Python's syntax, but are only parsed and never run."""

import ast
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files

from warpmill.generate.recipes.model import LAUNCH, THREAD, Library, Parameter, Quantity, Recipe, Role, Use

_BIT_OPERATORS = (ast.BitAnd, ast.BitOr, ast.BitXor, ast.LShift, ast.RShift)
_LEAVES = (ast.Name, ast.Constant)
_WRITING = ("atomic_", "tile_store", "tile_atomic_")
_MATH = {"sin", "cos", "tan", "tanh", "exp", "log", "sqrt", "pow", "atan2", "acos", "asin"}
# Builtins whose names start like this exist only for float32.
_FLOAT32_ONLY = (
    "mesh_",
    "bvh_",
    "hash_grid_",
    "volume_",
    "texture_",
    "rand",
    "sample_",
    "closest_",
    "printf",
    "noise",
    "curl",
)


def last_name(node: ast.AST) -> str:
    """Return `c` for `a.b.c` or for a call of it, or an empty string if the node has no name."""
    node = node.func if isinstance(node, ast.Call) else node
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


@cache
def library_of(names: tuple[str, ...]) -> Library:
    """Read these files of the data folder as one library. A later file's definition replaces an earlier one's."""
    parts = [_read(name) for name in names]
    recipes = {name: recipe for part in parts for name, recipe in part.recipes.items()}
    return Library(
        quantities={key: quantity for part in parts for key, quantity in part.quantities.items()},
        constants={name: value for part in parts for name, value in part.constants.items()},
        structs={name: fields for part in parts for name, fields in part.structs.items()},
        recipes={name: _with_callees(recipe, recipes) for name, recipe in recipes.items()},
        spellings={node: text for part in parts for node, text in part.spellings.items()},
    )


def _with_callees(recipe: Recipe, recipes: Mapping[str, Recipe]) -> Recipe:
    """Add the lines and traits of the utilities that the recipe calls."""
    called = (recipes[name] for name in sorted(recipe.traits) if name in recipes)
    callees = [_with_callees(callee, recipes) for callee in called if callee.use is Use.UTILITY]
    if not callees:
        return recipe
    return replace(
        recipe,
        lines=recipe.lines + sum(callee.lines for callee in callees),
        traits=recipe.traits.union(*(callee.traits - {"returns_early", "own_adjoint"} for callee in callees)),
    )


@cache
def _read(name: str) -> Library:
    text = files("warpmill.generate.data").joinpath(f"{name}.recipes").read_text(encoding="utf-8")
    module, lines = ast.parse(text), text.splitlines()
    body, numbers = module.body, (node for node in _walk(module.body) if isinstance(node, ast.Constant))
    return Library(
        quantities={last_name(node.target): _quantity(node) for node in body if isinstance(node, ast.AnnAssign)},
        constants={last_name(node.targets[0]): node.value for node in body if isinstance(node, ast.Assign)},
        structs={node.name: dict(_fields(node)) for node in body if isinstance(node, ast.ClassDef)},
        recipes={node.name: _recipe(node, lines) for node in body if isinstance(node, ast.FunctionDef)},
        spellings={node: lines[node.lineno - 1][node.col_offset : node.end_col_offset] for node in numbers},
    )


def _fields(node: ast.ClassDef) -> Iterator[tuple[str, str]]:
    return ((last_name(f.target), last_name(f.annotation)) for f in node.body if isinstance(f, ast.AnnAssign))


def _quantity(node: ast.AnnAssign) -> Quantity:
    assert node.value is not None
    key, (nouns, description, *more) = last_name(node.target), ast.literal_eval(node.value).split("|")
    flags = dict(flag.partition(":")[::2] for flag in "".join(more).split())
    owner = flags.get("of", LAUNCH if "uniform" in flags else THREAD)
    return Quantity(
        key=key,
        type=last_name(node.annotation),
        nouns=(key if "like" in flags else key.removeprefix(f"{owner}_"), *nouns.split()),
        description=description.strip(),
        owner=owner,
        like=flags.get("like", ""),
        varies_with=flags.get("with", "" if owner in (THREAD, LAUNCH) else owner),
        joined_by=next((word for word in ("sum", "min", "max") if word in flags), ""),
        is_index="index" in flags,
        is_transient="transient" in flags,
    )


def _recipe(node: ast.FunctionDef, lines: Sequence[str]) -> Recipe:
    body = node.body[1:]
    nodes, certain = _walk(body), _walk(body, into_variations=False)
    statements = [inner for inner in nodes if isinstance(inner, ast.stmt)]
    returns = [inner for inner in statements if isinstance(inner, ast.Return)]
    options = {last_name(each): list(map(ast.literal_eval, getattr(each, "args", ()))) for each in node.decorator_list}
    words = (each.id for each in node.decorator_list if isinstance(each, ast.Name))
    declared = {*options.get("shows", ()), *words}
    traits = {*_traits(nodes), *declared}
    if any(each.value and each is not body[-1] for each in returns):
        traits.add("returns_early")
    if "own_adjoint" not in traits and not traits.isdisjoint(("while", "dynamic_loop")):
        traits.add("forward_only")
    use = Use.STEP
    if "utility" in traits:
        use = Use.UTILITY
    elif any(isinstance(inner, ast.Yield) for inner in nodes):
        use = Use.LOOP
    elif any(each.value is None for each in returns):
        use = Use.GUARD
    return Recipe(
        name=node.name,
        use=use,
        summaries=tuple(" ".join(part.split()) for part in (ast.get_docstring(node) or "").split("|")),
        params={param.name: param for param in _parameters(node, nodes, certain)},
        results=tuple(map(last_name, getattr(node.returns, "elts", [node.returns]))) if node.returns else (),
        body=tuple(body),
        comments={each: found for each in statements if (found := _comments_before(lines, each.lineno - 1))},
        lines=sum(map(_lines, statements)),
        names=frozenset(inner.id for inner in nodes if isinstance(inner, ast.Name)),
        loop_variables=frozenset(last_name(inner.target) for inner in statements if isinstance(inner, ast.For)),
        traits=frozenset(traits),
        shows=frozenset((*_traits(certain), *declared)),
        tests=frozenset(_tested(nodes)) & {arg.arg for arg in node.args.args},
        elements=tuple(options.get("only", [""])),
        weight=options.get("weight", [1.0])[0],
        descriptions=_keywords(node, "describes"),
        term_descriptions=_keywords(node, "describes_one_term"),
        rests_on=frozenset(options.get("rests_on", ())),
    )


def _keywords(node: ast.FunctionDef, decorator: str) -> dict[str, str]:
    """Return the keyword arguments of one of the recipe's decorators."""
    calls = (each for each in node.decorator_list if isinstance(each, ast.Call) and last_name(each) == decorator)
    return {str(keyword.arg): ast.literal_eval(keyword.value) for call in calls for keyword in call.keywords}


def _lines(statement: ast.stmt) -> int:
    """Count the lines that a statement takes once it is inlined, without those of its blocks."""
    match statement:
        case ast.Return(value=ast.Name()):
            return 0
        case ast.If(orelse=[ast.If()] | []):
            return 1
    return 2 if isinstance(statement, ast.If) else 1


def _comments_before(lines: Sequence[str], end: int) -> tuple[str, ...]:
    """Return the comments and blank lines that stand directly above the line with the index `end`."""
    start = end
    while lines[start - 1].strip()[:1] in ("", "#"):
        start -= 1
    return tuple(line.strip().removeprefix("# ") for line in lines[start:end])


def _parameters(node: ast.FunctionDef, nodes: Sequence[ast.AST], certain: Sequence[ast.AST]) -> Iterator[Parameter]:
    """Read a recipe's parameters. `nodes` are those of its body, and `certain` those that every variation has."""
    reads, written = Counter(inner.id for inner in nodes if isinstance(inner, ast.Name)), set(map(_written_by, nodes))
    always_read = {inner.id for inner in certain if isinstance(inner, ast.Name)}
    defaults = [None] * (len(node.args.args) - len(node.args.defaults)) + node.args.defaults
    for arg, default in zip(node.args.args, defaults, strict=True):
        name = arg.arg
        given = Parameter(
            name=name, role=Role.QUANTITY, reads=reads[name], is_written=name in written, is_certain=name in always_read
        )
        if isinstance(arg.annotation, ast.Subscript):
            rank = int(last_name(arg.annotation.value).removeprefix("array")[:1] or 1)
            yield replace(given, role=Role.ARRAY, type=last_name(arg.annotation.slice), rank=rank)
        elif arg.annotation is not None:
            yield replace(given, role=Role.SETTING, type=last_name(arg.annotation), default=default)
        else:
            yield given


def _written_by(node: ast.AST) -> str:
    """Return the name of the variable or array that the node writes to, or an empty string."""
    if isinstance(node, ast.Call) and last_name(node).startswith(_WRITING):
        node = node.args[0]
    elif not isinstance(getattr(node, "ctx", None), ast.Store):
        return ""
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return last_name(node)


def is_variation(node: ast.AST) -> bool:
    """Whether the node is `one_of(a, b)`, which picks an expression, or `if one_of():`, which picks a block."""
    if isinstance(node, ast.If):
        return is_variation(node.test) and not getattr(node.test, "args", ())
    return isinstance(node, ast.Call) and last_name(node) == "one_of"


def _walk(roots: Iterable[ast.AST], *, into_variations: bool = True) -> list[ast.AST]:
    """List these nodes and all under them. Each process reads the recipes anew, and `ast.walk` takes far longer."""
    found, waiting = list[ast.AST](), list(roots)
    for node in waiting:
        if isinstance(node, _LEAVES):
            found.append(node)
        elif isinstance(node, ast.AST) and (into_variations or not is_variation(node)):
            found.append(node)
            for name in node._fields:
                value = getattr(node, name)
                waiting += value if isinstance(value, list) else [value]
    return found


def _tested(nodes: Iterable[ast.AST]) -> Iterator[str]:
    """Yield the names that are compared with a number."""
    for node in nodes:
        match node:
            case ast.Compare(left=ast.Name(id=name), comparators=[ast.Constant() | ast.UnaryOp()]):
                yield name


def _is_unrolled(loop: ast.For) -> bool:
    jumps = any(isinstance(node, ast.Break | ast.Continue) for node in _walk(loop.body))
    return last_name(loop.iter) == "range" and all(map(_is_constant, getattr(loop.iter, "args", ()))) and not jumps


def _is_constant(bound: ast.expr) -> bool:
    """Whether Warp treats a loop's bound as constant. It folds no arithmetic there, not even `2 * N + 1`."""
    match bound:
        case ast.Call(args=options) if is_variation(bound):
            return all(map(_is_constant, options))
        case ast.Constant() | ast.UnaryOp(operand=ast.Constant()):
            return True
    return last_name(bound).isupper() or last_name(bound) == "static"


def _traits(nodes: Sequence[ast.AST]) -> Iterator[str]:
    """Yield the names of the builtins and constructs that these nodes use. Policies ask for them, or bar them."""
    for node in nodes:
        match node:
            case ast.Call(args=args):
                name = last_name(node)
                yield name
                if name.startswith(_FLOAT32_ONLY) or (name == "spatial_vector" and len(args) == 2):
                    yield "float32_only"
                yield from (family for family in ("atomic", "mesh_query") if name.startswith(family))
            case ast.If(orelse=orelse) if not is_variation(node):
                yield from ("if", "else") if orelse else ("if",)
                if len(orelse) == 1 and isinstance(orelse[0], ast.If) and orelse[0].orelse:
                    yield "chain"
            case ast.IfExp():
                yield "if"
            case ast.While():
                yield "while"
            case ast.For():
                inside = _walk(node.body)
                yield "unrolled_loop" if _is_unrolled(node) else "dynamic_loop"
                yield from ("nested_loop" for inner in inside if isinstance(inner, ast.For))
                branches = (inner for inner in inside if isinstance(inner, ast.If) and not is_variation(inner))
                if any(last_name(call) in _MATH for call in _walk(branches)):
                    yield "combined"
            case ast.BinOp(op=operator) if isinstance(operator, _BIT_OPERATORS):
                yield "bit_operator"
            case ast.BinOp():
                yield "arithmetic"
