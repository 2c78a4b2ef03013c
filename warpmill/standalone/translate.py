"""Translate a kernel to standalone code: read it into a typed tree, differentiate that, and write both."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from warpmill.records.standalone import StandaloneCode
from warpmill.records.targets import Target
from warpmill.reference.language.module import Module
from warpmill.standalone.errors import UntranslatableError
from warpmill.standalone.gradient.functions import Atomics, Differentiator
from warpmill.standalone.passes.integers import Wrapping
from warpmill.standalone.reading.author import AuthorSource
from warpmill.standalone.tiles.source import NO_GRADIENT, TileSource
from warpmill.standalone.writing.launch import entry_point
from warpmill.standalone.writing.texts import write_code


@dataclass(frozen=True)
class Caution:
    """The wordier forms that a translation uses only after a plainer one has failed its check."""

    wrapping: Wrapping = Wrapping.UNTESTED
    # Whether a gradient of zero skips a slope that may be infinite.
    guards_zeros: bool = False
    # Whether arrays may overlap, so that no thread has a cell to itself.
    may_overlap: bool = False

    def raised(self, forward_passed: bool) -> "Caution | None":
        """Return the next one to try, or None if no other could mend the text that failed."""
        if forward_passed and not self.guards_zeros:
            return replace(self, guards_zeros=True)
        if forward_passed:
            return None if self.may_overlap else replace(self, may_overlap=True)
        return None if self.wrapping is Wrapping.UNPROVED else replace(self, wrapping=Wrapping(self.wrapping + 1))


PLAIN = Caution()


@dataclass(frozen=True, kw_only=True)
class Translation:
    code: StandaloneCode
    # Why there is no gradient, though one was asked for.
    no_backward: str | None = None
    # Why no backward kernel may be able to give the gradient. If ours fails, this is the reason.
    doubt: str | None = None


def _refuse_unusable_arguments(module: Module) -> None:
    if any(leaf.texture for leaf in module.leaves):
        raise UntranslatableError("a texture")
    if module.inner_arrays:
        raise UntranslatableError("an array inside an array's cells")


class _Translator:
    """Holds what does not depend on the target: the kernel as it was read, and most of the work on its gradient."""

    def __init__(self, module: Module, targets: Sequence[Target], caution: Caution) -> None:
        _refuse_unusable_arguments(module)
        self._uses_tiles, wrapping = module.uses_tiles, caution.wrapping
        self._source = TileSource(module, wrapping, *targets) if module.uses_tiles else AuthorSource(module, wrapping)
        self._kernel, self._thread = self._source.kernel()
        if not self._kernel.writes_memory:
            raise UntranslatableError("it writes to no array")
        on_a_gpu = Atomics.EVERYWHERE if caution.may_overlap else Atomics.WHERE_SHARED
        atomics = on_a_gpu if any(target.for_gpu for target in targets) else Atomics.NOWHERE
        self._differentiator = Differentiator(self._kernel, self._thread, caution.guards_zeros, atomics)

    def translation(self, target: Target, backward: bool) -> Translation:
        gradient, no_backward = None, None
        try:
            if backward and self._uses_tiles:
                raise UntranslatableError(NO_GRADIENT)
            gradient = self._differentiator.gradient(with_atomics=target.for_gpu) if backward else None
        except UntranslatableError as error:
            no_backward = str(error)
        forward = entry_point(self._kernel, self._thread, target)
        reverse = gradient and entry_point(gradient.kernel, self._thread, target)
        code = write_code(forward, reverse, target, self._source.struct_comments)
        return Translation(code=code, no_backward=no_backward, doubt=gradient and gradient.doubt)


def translate(module: Module, target: Target, *, backward: bool, caution: Caution = PLAIN) -> Translation:
    """Translate a kernel for one target. Raise UntranslatableError if it has no standalone form."""
    return _Translator(module, [target], caution).translation(target, backward)


def translate_both(
    module: Module, target: Target, other_target: Target, *, backward: bool, caution: Caution = PLAIN
) -> tuple[Translation, Translation | None]:
    """Translate as `translate` does, and from the same work for the other target too.

    The other gets None if it has no standalone form, or if there are tiles, which each target reads in its own way.
    """
    if module.uses_tiles:
        return translate(module, target, backward=backward, caution=caution), None
    translator = _Translator(module, [target, other_target], caution)
    own = translator.translation(target, backward)
    try:
        return own, translator.translation(other_target, backward)
    except UntranslatableError:
        return own, None
