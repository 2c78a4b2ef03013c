"""Assembling one program from the passages of a reply: its last kernel, and what that needs from any passage."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from warpmill.scoring.replies.pieces import Kind, Passage, Piece

# Pieces of these kinds define no name.
_NAMELESS = {Kind.SETTING, Kind.COMMENT}
_NEXT_BRANCH = re.compile(r"#[ \t]*+(?:else|elif)\b")
# Bounds the time, since every piece is compared with each kernel that is kept.
_MAX_BRANCHES = 8


def _has(passage: Passage, kind: Kind) -> bool:
    return any(piece.kind is kind for piece in passage)


def _corrects(later: Piece, earlier: Piece) -> bool:
    """Tell whether the later piece replaces the earlier. A sketch does not, nor a copy, which may be cut short."""
    return (earlier.sketch or not later.sketch) and not earlier.code.startswith(later.code)


def final_kernels(passages: list[Passage]) -> list[Piece]:
    """Choose the final version of the kernel for each direction, or one in each branch of an `#if`."""
    chosen: dict[str, list[Piece]] = {}
    for passage in passages:
        is_example, in_branch, in_other_branches = _has(passage, Kind.USAGE), set[str](), set[str]()
        for piece in passage:
            if piece.kind is Kind.SETTING and _NEXT_BRANCH.match(piece.code):
                in_other_branches |= in_branch
            if piece.kind is not Kind.KERNEL:
                continue
            earlier = chosen.setdefault(piece.key, [piece])[-1]
            if piece.key in in_other_branches and len(chosen[piece.key]) < _MAX_BRANCHES:
                chosen[piece.key].append(piece)
            # An example may bring a kernel of its own, to fill its arrays.
            elif _corrects(piece, earlier) and (earlier.sketch or not is_example or piece.defines == earlier.defines):
                chosen[piece.key] = [piece]
            in_branch.add(piece.key)
    return [kernel for kernels in chosen.values() for kernel in kernels]


def _without_drafts(passages: list[Passage], kernels: list[Piece]) -> list[Passage]:
    """Remove from the passages the drafts of the kernel, and the pieces that were corrected later."""
    winners: dict[str, tuple[int, Piece]] = {}
    for number, passage in enumerate(passages):
        has_final_kernel = any(piece in kernels for piece in passage)
        # A usage example, or a kernel without its helpers, does not correct what came before.
        is_aside = _has(passage, Kind.USAGE) or (_has(passage, Kind.KERNEL) and not _has(passage, Kind.DEFINITION))
        for piece in passage:
            _, earlier = winners.setdefault(piece.key, (number, piece))
            if has_final_kernel or (not is_aside and _corrects(piece, earlier)):
                winners[piece.key] = number, piece

    def is_kept(piece: Piece, number: int) -> bool:
        if piece.kind is Kind.KERNEL:
            return piece in kernels
        is_signature = piece.sketch and any(piece.defines & kernel.defines for kernel in kernels)
        return not is_signature and (not piece.key or winners[piece.key][0] == number)

    return [[piece for piece in passage if is_kept(piece, number)] for number, passage in enumerate(passages)]


def _index(pieces: Iterable[Piece], names: Callable[[Piece], Iterable[str]]) -> dict[str, list[Piece]]:
    index = defaultdict(list)
    for piece in pieces:
        for name in names(piece):
            index[name].append(piece)
    return index


def _in_dependency_order(
    roots: Iterable[Piece], index: dict[str, list[Piece]], needs: Callable[[Piece], Iterable[str]]
) -> list[Piece]:
    """List the roots and all that they need, each piece after its needs. Names are removed from the index as used."""

    def needed(piece: Piece) -> Iterator[Piece]:
        return (other for name in sorted(needs(piece)) for other in index.pop(name, ()))

    ordered, seen = [], set()
    stack: list[tuple[Piece | None, Iterator[Piece]]] = [(None, iter(roots))]
    while stack:
        piece = next(stack[-1][1], None)
        if piece is None:
            ordered.append(stack.pop()[0])
        elif piece not in seen:
            seen.add(piece)
            stack.append((piece, needed(piece)))
    return [piece for piece in ordered if piece]


def _kinds_kept_anyway(passage: Passage, has_final_kernel: bool) -> set[Kind]:
    """Return the kinds of pieces that are kept from a used passage even if the kernel does not name them."""
    if _has(passage, Kind.USAGE):
        return {Kind.SETTING}
    if has_final_kernel:
        return set(Kind)
    if _has(passage, Kind.KERNEL):
        return {Kind.SETTING}
    return {Kind.SETTING, Kind.DEFINITION, Kind.COMMENT}


def assemble(passages: list[Passage], kernels: list[Piece]) -> str:
    """Join the kernels and the pieces that they need into one program."""
    final = _without_drafts(passages, kernels)
    pieces = [piece for passage in final for piece in passage]
    providers = _index(pieces, lambda piece: piece.defines | piece.extends)
    needed = set(_in_dependency_order(kernels, providers, lambda piece: piece.uses | piece.defines))
    with_kernel = [number for number, passage in enumerate(final) if any(piece in kernels for piece in passage)]
    parts = []
    for number, (written, passage) in enumerate(zip(passages, final, strict=True)):
        is_preamble = number < with_kernel[0] and all(piece.kind in _NAMELESS for piece in written)
        if is_preamble or not needed.isdisjoint(passage):
            kept_anyway = _kinds_kept_anyway(written, has_final_kernel=number in with_kernel)
            parts.append([piece for piece in passage if piece in needed or piece.kind in kept_anyway])
    kept = [piece for part in parts for piece in part]
    if len(parts) > 1:
        first = [piece for piece in kept if piece.code.startswith("from __future__")]
        index = _index(kept, lambda piece: piece.defines)
        kept = _in_dependency_order(first + sorted(kept, key=kernels.__contains__), index, lambda piece: piece.uses)
    return "".join(piece.text for piece in kept)
