"""Choosing what a kernel's author left open: the size of its blocks, and the types of a generic kernel."""

import ast
import copy
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import warp as wp

from warpmill.compiler.child.warp_private.annotations import array_kind, is_generic
from warpmill.compiler.child.warp_private.modules import block_dim_of, generate_alone
from warpmill.ingest.child.lifting.spelling import UnliftableError, is_type
from warpmill.records.targets import CPU, CUDA

_LARGEST_BLOCK = 1024
_POWERS_OF_TWO = {2**exponent for exponent in range(1, 11)}
# Each float type, with the suffix of its vector types, as in `vec3f`.
_FLOATS = {wp.float32: "f", wp.float64: "d", wp.float16: "h"}
# The forms that `Any` may take. The first four are tried for every parameter before any of the rest.
_FORMS = ("scalar", "vec3", "int32", "mat33", "vec2", "quat", "vec4", "transform", "spatial_vector", "mat22", "mat44")
_DEFAULT_LENGTH = 3
# Warp may take a second to refuse a kernel with many helpers.
_MAX_TRIALS = 40
_INTEGER = re.compile(r"(\w+\.)?u?int\d*")
# The progress of a trial that Warp accepts.
_ACCEPTED = (math.inf,)
# The form of each parameter that has an `Any`.
Forms = Mapping[str, str]


class Original(NamedTuple):
    """The C++ of a live kernel, which its lifted source must reproduce."""

    code: str
    # The Python functions of the helpers that it calls.
    used: set[Any]
    # The block size that `code` was generated for.
    block_dim: int = CPU.block_dim
    # The block size that the lifted source must declare, if a GPU's usual block does not fit.
    launch_bounds: int | None = None


def generate_original(kernel: Any) -> Original:
    """Generate the kernel's C++ at a block size that its tiles allow, or raise Warp's error if there is none.

    `wp.tile` and `wp.untile` make a tile as wide as the block, so a kernel may be well typed for one size only.
    """
    try:
        original = Original(*generate_alone(kernel, CPU.block_dim))
    except Exception as error:
        if "tile" in f"{kernel.adj.source}{error}" and (fitting := _generate_for_gpu_block(kernel)):
            if fitting.block_dim > CUDA.block_dim:
                limit = f"at most {CUDA.block_dim} are supported"
                raise UnliftableError(f"its tiles need blocks of {fitting.block_dim} threads, and {limit}") from None
            return fitting
        raise
    fitting = _generate_for_gpu_block(kernel) if re.search(r"\bwp::(un)?tile[<(]", original.code) else None
    return original._replace(launch_bounds=fitting.launch_bounds) if fitting else original


def _generate_for_gpu_block(kernel: Any) -> Original | None:
    """Generate the kernel for a GPU's usual block size, or else for the largest size that Warp accepts."""
    usual = block_dim_of(kernel, CUDA)
    try:
        return Original(*generate_alone(kernel, usual), usual)
    except Exception as error:
        # Warp's message names the shapes that do not match, so those sizes are worth trying.
        named = {int(number) for number in re.findall(r"\b\d{1,4}\b", str(error).rpartition("\n")[2])}
    sizes = (size for size in (named | _POWERS_OF_TWO) - {usual} if CPU.block_dim < size <= _LARGEST_BLOCK)
    for size in sorted(sizes, key=lambda size: (size > CUDA.block_dim, -size)):
        try:
            return Original(*generate_alone(kernel, size), size, size)
        except Exception:
            continue
    return None


class Overload(NamedTuple):
    kernel: Any
    # What was chosen, as in "vec3f with int32".
    types: str


class _Trial(NamedTuple):
    forms: Forms
    # How far Warp got: the line at which it stopped in the kernel, and then in each helper on the way.
    progress: tuple[float, ...]
    overload: Overload | None = None
    error: str = ""


def choose_overloads(kernel: Any) -> list[Overload]:
    """Make an overload for each float type that Warp accepts, for a generic kernel that declares none.

    All generic parameters get that float type. If Warp refuses plain numbers, then vectors, matrices and indices are
    tried in their place, and each change is kept that takes Warp further through the kernel.
    """
    free = [name for name, type_ in kernel.adj.arg_types.items() if _cell(type_) is Any]
    tree, trials = ast.parse(kernel.adj.source), list[_Trial]()
    forms: Forms = {name: "int32" if _is_index(name, tree) else "scalar" for name in free}
    for scalar in _FLOATS:
        trial = _trial(kernel, scalar, forms)
        # If an earlier float type got this far, the forms have been searched already.
        if all(trial.progress > earlier.progress for earlier in trials):
            trial = _search(kernel, scalar, trial)
            forms = trial.forms
        trials.append(trial)
    overloads = {trial.overload.types: trial.overload for trial in trials if trial.overload}
    if not overloads:
        why = trials[0].error
        raise UnliftableError(f"it is generic with no declared overload, and Warp refuses the types tried: {why}")
    return list(overloads.values())


def _search(kernel: Any, scalar: Any, best: _Trial) -> _Trial:
    """Change the forms of the parameters until Warp accepts the kernel, or the trials run out."""
    tried = [best.forms]
    while not best.overload and len(tried) < _MAX_TRIALS:
        forms = next((forms for forms in _neighbours(best) if forms not in tried), None)
        if forms is None:
            break
        tried.append(forms)
        best = max(best, _trial(kernel, scalar, forms), key=lambda trial: trial.progress)
    return best


def _is_index(name: str, tree: ast.AST) -> bool:
    """Whether the array's cells are only cast to indices, as in `row = wp.int32(ids[i])` and then `out[row]`."""
    nodes = list(ast.walk(tree))
    cells = [node for node in nodes if isinstance(node, ast.Subscript) and getattr(node.value, "id", "") == name]
    calls = (node for node in nodes if isinstance(node, ast.Call) and _INTEGER.fullmatch(ast.unparse(node.func)))
    casts = [call for call in calls if call.args and call.args[0] in cells]
    named = (node.targets[0] for node in nodes if isinstance(node, ast.Assign) and node.value in casts)
    indices = (part for node in nodes if isinstance(node, ast.Subscript) for part in ast.walk(node.slice))
    return len(casts) == len(cells) and not {*map(ast.unparse, (*casts, *named))}.isdisjoint(map(ast.unparse, indices))


def _neighbours(trial: _Trial) -> Iterator[Forms]:
    """Yield the forms to try next, with the likeliest fixes first.

    They change one parameter that Warp's error names, then all that it names, then all scalars, then any other one.
    """
    forms, words = trial.forms, set(re.findall(r"\w+", trial.error))
    blamed, plain = [name for name in forms if name in words], [name for name in forms if forms[name] == "scalar"]
    groups = (*([name] for name in blamed), blamed, plain, *([name] for name in forms if name not in blamed))
    for tier in (_FORMS[:4], _FORMS[4:]):
        yield from ({**forms, **dict.fromkeys(group, form)} for group in groups for form in tier)


def _trial(kernel: Any, scalar: Any, forms: Forms) -> _Trial:
    """Ask Warp to generate the kernel with these types, and note how far it gets."""
    generic = {name: type_ for name, type_ in kernel.adj.arg_types.items() if is_generic(type_)}
    # Use a copy, so that the next file which imports the kernel does not mistake these overloads for declared ones.
    twin = copy.copy(kernel)
    twin.overloads = {}
    try:
        types = {name: _concrete(type_, scalar, forms.get(name, "scalar")) for name, type_ in generic.items()}
        concrete = twin.add_overload(list((kernel.adj.arg_types | types).values()))
        generate_original(concrete)
    except Exception as error:
        lines = re.findall(r'function "\w+" at .*:(\d+):$', str(error), re.MULTILINE)
        return _Trial(forms, tuple(map(int, lines)), error=str(error))
    names = dict.fromkeys(wp.types.type_repr(_cell(type_)) for type_ in types.values())
    return _Trial(forms, _ACCEPTED, Overload(concrete, " with ".join(names)))


def _cell(type_: Any) -> Any:
    return type_.dtype if array_kind(type_) else type_


def _concrete(type_: Any, scalar: Any, form: str) -> Any:
    """Fill in what a generic type leaves open, with this float type and form."""
    if kind := array_kind(type_):
        return getattr(wp, kind)(dtype=_concrete(type_.dtype, scalar, form), ndim=type_.ndim)
    if type_ is wp.Int or form == "int32":
        return wp.int32
    if type_ in (Any, wp.Float, wp.Scalar):
        return scalar if form == "scalar" else getattr(wp, f"{form}{_FLOATS[scalar]}")
    if not is_type(type_):
        return type_
    dtype = _concrete(type_._wp_scalar_type_, scalar, form)
    shape = [length or _DEFAULT_LENGTH for length in type_._shape_]
    if type_._wp_generic_type_str_ == "vec_t":
        return wp.types.vector(shape[0], dtype)
    if type_._wp_generic_type_str_ == "mat_t":
        return wp.types.matrix(tuple(shape), dtype)
    return (wp.types.quaternion if type_._wp_generic_type_str_ == "quat_t" else wp.types.transformation)(dtype)
