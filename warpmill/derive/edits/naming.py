"""The rename edit, and the making of new names from the author's own words."""

import ast
import keyword
import re
from collections.abc import Collection, Iterator, Sequence

from warpmill.derive.analysis.function import Function, kernel_of
from warpmill.derive.analysis.types import BOOL, Array, Struct, Type
from warpmill.derive.syntax.code import Patch
from warpmill.derive.syntax.program import Kind, Program
from warpmill.derive.syntax.writing import flat, substitutions
from warpmill.records.operators import OPERATOR_NAMES
from warpmill.records.rng import Rng

# Words that authors use for the same thing.
_SAME = (
    "idx index, tid thread, vel velocity, pos position, rot rotation, dist distance, dir direction, len length, "
    "prev previous, cur curr current, val value, vals values, src source, dst dest, tmp temp, coeff coef, "
    "ang angular, lin linear, inv inverse, eps epsilon, tol tolerance, adr addr address, vert vertex, verts vertices, "
    "tri triangle, col column, cols columns, jac jacobian, grad gradient, accel acceleration, diag diagonal, "
    "denom denominator, err error, ref reference, rel relative, jnt joint, elem element, iter iteration, "
    "xform transform, param parameter, params parameters, config cfg, start begin, flags bits, total sum, "
    "result res, dt timestep, nbr neighbor, sq squared, diff difference, mag magnitude, pt point, pts points, "
    "weight wt, scale scaling, mask selection, count cnt, offset ofs, threshold thresh, target tgt, buf buffer"
)
SYNONYMS = {
    word: [other for other in group.split() if other != word] for group in _SAME.split(",") for word in group.split()
}
_VERBS = (
    "accumulate add advance apply assemble build calc calculate check clamp clear collect compute convert copy count "
    "eval evaluate extract fill finalize find gather get init initialize integrate load make mark prepare project "
    "read reset scatter select set solve store transform update write zero"
)
_FILLERS = "kernel func fn impl locals the a an of to for from with and by in out on at if is"
VERBS, FILLERS = frozenset(_VERBS.split()), frozenset(_FILLERS.split())
_RESERVED = frozenset((*keyword.kwlist, *OPERATOR_NAMES, "wp", "abs", "bool", "float", "int", "len", "max", "min"))
# Python's builtins that a new variable should not hide.
_SHADOWED = frozenset(("id", "input", "iter", "next", "range", "round", "sum", "type", "pow", "dir", "print"))
_MOST_WORDS = 3


def _variants(name: str) -> Iterator[str]:
    words = name.split("_")
    for position, word in enumerate(words):
        for other in SYNONYMS.get(word, ()):
            yield "_".join([*words[:position], other, *words[position + 1 :]])


def is_free(name: str, taken: Collection[str]) -> bool:
    return name.isidentifier() and name not in taken and name not in _RESERVED and name not in _SHADOWED


def fresh(wanted: str, taken: Collection[str], context: str = "") -> str:
    """Return `wanted` if it is free. Otherwise qualify it with a word of `context`, a synonym or a suffix."""
    qualifiers = [word for word in reversed(subject(context).split("_")) if word and word not in wanted.split("_")]
    options = [wanted, *(f"{word}_{wanted.lstrip('_')}" for word in qualifiers), *_variants(wanted)]
    options += [f"{wanted}_{suffix}" for suffix in ("local", "new", "next", "other")]
    longer = (wanted + "_" * count for count in range(1, len(taken) + 3))
    return next(name for names in (options, longer) for name in names if is_free(name, taken))


def name_the_rest(function: Function, names: dict[str, str], taken: set[str], context: str) -> None:
    """Add to `names`, and to `taken`, a free name for each of the function's variables that has no entry yet."""
    for name in function.locals:
        if name not in names:
            names[name] = fresh(name, taken | set(function.locals) - {name}, context)
            taken.add(names[name])


def subject(name: str) -> str:
    """Return what a function's name is about: `body_forces` for `_apply_body_forces_kernel`."""
    words = [word for word in name.split("_") if word.isalpha() and word not in FILLERS]
    return "_".join([word for word in words if word not in VERBS][:2])


def cell_name(array: str) -> str:
    """Name one element of an array: `velocity` for `velocities_in`."""
    name = re.sub(r"_(in|out)$|^(in|out)_", "", array.rpartition(".")[2])
    for plural, singular in (("indices", "index"), ("vertices", "vertex"), ("ies", "y"), ("sses", "ss"), ("xes", "x")):
        if name.endswith(plural):
            return name.removesuffix(plural) + singular
    return name[:-1] if re.search(r"[a-z]{2}[^aiosu_]s$", name) else name


def phrase(comment: str) -> str:
    """Turn a short comment of plain words into a name. Return "" for any other comment."""
    words = comment.strip("# .").lower().split()
    kept = [word for word in words if word not in ("the", "a", "an")]
    is_plain = all(word.isascii() and word.isalpha() for word in kept) and FILLERS.isdisjoint(kept)
    return "_".join(kept) if 2 <= len(kept) <= 4 and is_plain else ""


def helper_name(program: Program, verbs: Sequence[str], noun: str, rng: Rng) -> str:
    """Name a new helper. Prefer a verb that the author uses, and make it private if most helpers are."""
    existing = [each.names[0] for each in program.others if each.kind is Kind.HELPER] or [program.kernel.names[0]]
    habits = {name.lstrip("_").partition("_")[0] for name in (*existing, program.kernel.names[0])}
    verb = rng.weighted({verb: (6.0 if verb in habits else 1.0) / (rank + 1) for rank, verb in enumerate(verbs)})
    private = "_" * (2 * sum(name.startswith("_") for name in existing) > len(existing))
    noun, about = noun.strip("_"), subject(program.kernel.names[0])
    if len(noun) < 4 and about and noun not in about.split("_"):
        noun = f"{about}_{noun}".rstrip("_")
    leading = noun if noun.partition("_")[0] in VERBS and "_" in noun else f"{verb}_{noun or 'value'}"
    options = [leading, *(f"{verb}_{noun}" for verb in verbs), f"{leading}_entry"]
    taken = program.global_names | program.kernel.code.names
    return next((private + name for name in options if private + name not in taken), fresh(private + leading, taken))


def spelling(function: Function, type_: Type | None) -> str | None:
    """Write a type, in the way that the function does if it has one. Return None if the type has no name."""
    code = function.code
    if type_ is None or type_ == BOOL:
        return "bool" if type_ else None
    annotations = [arg.annotation for arg in function.node.args.args if arg.annotation]
    for node in (*code.find(ast.expr, *annotations), *(call.func for call in code.find(ast.Call, function.node))):
        is_whole = not (isinstance(type_, Array) and type_.cell is None)
        if is_whole and function.scope.type_named(node) == type_:
            return flat(code, node)
    if isinstance(type_, Array):
        cell = "wp.bool" if type_.cell == BOOL else spelling(function, type_.cell)
        array = "wp.array" if type_.rank == 1 else f"wp.array{type_.rank}d"
        by_call = any(isinstance(annotation, ast.Call) for annotation in annotations)
        return cell and (f"{array}(dtype={cell})" if by_call else f"{array}[{cell}]")
    return type_.name if isinstance(type_, Struct) else function.scope.name_of(type_)


def rename(program: Program, rng: Rng) -> Program | None:
    """Replace a few words with synonyms, in every variable and parameter that has them."""
    kernel = kernel_of(program)
    code, names = kernel.code, {name: name for name in kernel.locals}
    words = list(dict.fromkeys(word for name in names for word in name.split("_")))
    taken, wanted = set(program.global_names | code.names), rng.between(1, _MOST_WORDS)
    for word in rng.shuffled([word for word in words if word in SYNONYMS]):
        other = rng.pick(SYNONYMS[word])
        changed = {
            old: "_".join(other if each == word else each for each in new.split("_"))
            for old, new in names.items()
            if word in old.split("_")
        }
        # An author who uses both words means two things by them.
        if wanted and other not in words and all(is_free(name, taken) for name in changed.values()):
            names, wanted = names | changed, wanted - 1
            taken.update(changed.values())
    patches = substitutions(code, names, *kernel.node.body)
    for arg in code.find(ast.arg, kernel.node):
        patches.append(Patch(code.start(arg), code.start(arg) + len(arg.arg), names.get(arg.arg, arg.arg)))
    text = code.patched(patches)
    return None if text == code.text else program.with_kernel(text)
