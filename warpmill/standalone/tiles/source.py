"""Read a module that uses tiles."""

import ast
import inspect
import textwrap
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

from warpmill.records.targets import Target
from warpmill.reference.language.meanings import Builtin, Helper
from warpmill.reference.language.module import Module
from warpmill.standalone.errors import NoFunctionError, UntranslatableError
from warpmill.standalone.passes.integers import Wrapping
from warpmill.standalone.reading.author import AuthorSource
from warpmill.standalone.reading.comments import docstring_lines
from warpmill.standalone.reading.expressions import evaluate
from warpmill.standalone.reading.functions import Callee, bound_arguments, read_in_place
from warpmill.standalone.reading.scope import NOTHING, Scope, Value
from warpmill.standalone.tiles.builtins import (  # noqa: F401  (each registers its builtins)
    creation,
    elementwise,
    linear,
    ordering,
    reductions,
    threads,
    transfer,
)
from warpmill.standalone.tiles.builtins.registry import BUILTINS, WARP_SIZE, Site
from warpmill.standalone.tiles.loops import is_spread
from warpmill.standalone.tiles.passes.finishing import for_a_block, for_one_thread
from warpmill.standalone.tiles.value import Binding, Tile, copy_of
from warpmill.standalone.tree.building import constant_value
from warpmill.standalone.tree.nodes import Function, Variable, walk
from warpmill.standalone.tree.statements import Comment

NO_GRADIENT = "tile kernels get no backward pass"
_MOST_THREADS = 256
_COMMENT_WIDTH = 100
_REFUSED = {
    "tile_bvh": "a BVH", "tile_mesh": "a mesh", "tile_stack": "a tile stack", "tile_fft": "a Fourier transform",
    "tile_ifft": "a Fourier transform",
}  # fmt: skip


class _TileInHelperError(Exception):
    """A helper uses tiles. Its body then stands in the caller, where its tiles and barriers can be placed."""


class TileSource(AuthorSource):
    def __init__(self, module: Module, wrapping: Wrapping, target: Target) -> None:
        super().__init__(module, wrapping)
        self._threads = WARP_SIZE if target.for_gpu else 1
        # Whether the kernel reaches a tile builtin, and how many functions are being read inside each other.
        self.has_tiles, self._depth = False, 0

    def overloaded_operator(self, name: str, args: Sequence[Value]) -> object | None:
        return Builtin(name) if any(isinstance(arg, Tile) for arg in args) else super().overloaded_operator(name, args)

    def call(self, function: object, args: Sequence[Value], keywords: Mapping[str, Value], scope: Scope) -> Value:
        takes_tiles = any(isinstance(arg, Tile) for arg in (*args, *keywords.values()))
        if isinstance(function, Builtin) and (takes_tiles or function.name.startswith(("tile", "untile", "block_dim"))):
            return self._builtin(function.name, args, keywords, scope)
        if not isinstance(function, Helper):
            return super().call(function, args, keywords, scope)
        if takes_tiles:
            bound = [(each, own) for each in function.overloads if (own := bound_arguments(each, args, keywords))]
            if len(bound) != 1:
                raise UntranslatableError("an overloaded helper that takes tiles")
            return self._in_place(*bound[0], scope)
        try:
            return super().call(function, args, keywords, scope)
        except _TileInHelperError:
            chosen = self._overload(function, args, keywords)
            if (self._threads > 1 and self._depth > 1) or chosen is None:
                raise
            return self._in_place(*chosen, scope)

    def _builtin(self, name: str, args: Sequence[Value], keywords: Mapping[str, Value], scope: Scope) -> Value:
        if self._threads > 1 and self._depth > 1:
            raise _TileInHelperError
        if name not in BUILTINS:
            refused = (words for start, words in _REFUSED.items() if name.startswith(start))
            raise UntranslatableError(next(refused, f"`wp.{name}` of a tile"))
        site, self.has_tiles = Site(name, scope, self._threads), True
        try:
            inspect.signature(BUILTINS[name]).bind(site, *args, **keywords)
        except TypeError:
            raise UntranslatableError(f"this form of `wp.{name}`") from None
        return BUILTINS[name](site, *args, **keywords) or NOTHING

    def _in_place(self, definition: ast.FunctionDef, bound: Mapping[str, Value | ast.expr], caller: Scope) -> Value:
        """Read a helper's body into its caller, under the first line of its description."""
        if self._references(definition):
            raise UntranslatableError("a helper with tiles that takes a reference")
        summary = (*docstring_lines(definition), *self.comments.heading(definition))[:1]
        title = ": ".join((definition.name.rpartition("__locals__")[2], *summary))
        caller.emit(*map(Comment, textwrap.wrap(title, _COMMENT_WIDTH)))
        scope, values = Scope(self, evaluate), {name: self._default(given, caller) for name, given in bound.items()}
        assigned = {
            each.id
            for node in ast.walk(definition)
            if isinstance(node, ast.Assign)
            for each in node.targets
            if isinstance(each, ast.Name)
        }
        given = {value.storage for value in values.values() if isinstance(value, Tile)}
        for name, value in values.items():
            if isinstance(value, Tile):
                # A tile is passed by reference, but a new value for the parameter is not the caller's.
                own = copy_of(caller, value, name) if name in assigned else value.view(value.shape, value.strides)
                values[name] = replace(own, is_fresh=False, binding=Binding(scope, [], owns_storage=name in assigned))
        result = read_in_place(caller, scope, definition, values, "a helper with tiles that returns before its end")
        if not isinstance(result, Tile):
            return result
        if result.storage not in given:
            return replace(result.view(result.shape, result.strides), is_fresh=True)
        is_parameter = any(result is value for value in values.values())
        return copy_of(caller, result) if is_parameter else result.view(result.shape, result.strides)

    def _read(
        self, definition: ast.FunctionDef, kinds: Mapping[str, Hashable], scope: Scope, keeps_lengths: bool
    ) -> Callee:
        self._depth += 1
        try:
            callee = super()._read(definition, kinds, scope, keeps_lengths)
        except NoFunctionError:
            if self.has_tiles and self._depth > 1:
                raise _TileInHelperError from None
            raise
        finally:
            self._depth -= 1
        if self._threads == 1 and self.has_tiles:
            callee.function.body = for_one_thread(callee.function)
        return callee

    def kernel(self) -> tuple[Function, tuple[Variable, ...]]:
        kernel, thread = super().kernel()
        if self._threads == 1 or not self.has_tiles:
            return kernel, thread
        counts = (constant_value(loop.test.args[1]) or 0 for loop in walk(kernel.body) if is_spread(loop))
        wanted = min(_MOST_THREADS, 1 << (int(max(counts, default=1)) - 1).bit_length())
        if wanted > self._threads:
            # How a tile is reduced depends on the size of the block, which is known only now.
            self._threads = wanted
            kernel, thread = super().kernel()
        body = for_a_block(kernel, may_have_lanes=len(thread) > 1)
        return replace(kernel, body=body, block_size=self._threads), thread
