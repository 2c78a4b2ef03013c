"""The exported columns. A new one is an entry in ROW, and a key of the stored row or of `pages._to_row`."""

from typing import NamedTuple

import pyarrow as pa


class Column(NamedTuple):
    type: pa.DataType
    meaning: str


_TEXT = pa.string()
_MESSAGES = pa.list_(pa.struct([("role", _TEXT), ("content", _TEXT)]))

ROW = {
    "id": Column(_TEXT, "hash of the source; the same for both targets"),
    "kernel_name": Column(_TEXT, "the kernel's name"),
    "python_source": Column(_TEXT, "a whole module that imports and runs alone"),
    "target": Column(_TEXT, "`cpu` or `cuda`"),
    "ir_forward": Column(_TEXT, "the whole `*_kernel_forward` definition"),
    "ir_backward": Column(_TEXT, "the whole `*_kernel_backward` definition, or null if Warp emits none"),
    "ir_prelude": Column(_TEXT, "the structs and helper functions that those two need"),
    "compiled": Column(pa.bool_(), "whether a compiler accepted the IR"),
    "forward_check": Column(_TEXT, "`passed`, `mismatch` or `not_run`"),
    "backward_check": Column(_TEXT, "`passed`, `mismatch`, `not_run` or `no_backward`"),
    "checked_on": Column(_TEXT, "`cpu`, `cuda-on-host`, a GPU's name, or null"),
    "check_detail": Column(_TEXT, "a mismatch's two values, or why a check was not run; and lines not reached"),
    "test_case": Column(_TEXT, "JSON: the launch, its inputs and what it must give; null if not run"),
    "kernel_type": Column(_TEXT, "the generator's type; null for any other kernel, like `size`"),
    "seed": Column(pa.int64(), "the seed of a generated or derived kernel, or null"),
    "size": Column(_TEXT, "`small`, `medium`, `large` or `huge`"),
    "generator_version": Column(pa.int32(), "the version that generated or derived it, or null"),
    "warp_version": Column(_TEXT, "the Warp that generated the IR"),
    "arch": Column(pa.int32(), "the SM version that CUDA was compiled for; null for `cpu`"),
    "structure_hash": Column(_TEXT, "hash of the source with names and literals erased"),
    "split": Column(_TEXT, "`train`, `validation`, `test`, `real` or `derived`"),
    "features": Column(pa.list_(_TEXT), "the builtins, types and constructs used"),
    "origin": Column(
        _TEXT, "`generated`, or the package, version, file and line of a real kernel, or of each ancestor"
    ),
    "license": Column(_TEXT, "the licence of the Python source; null if unknown"),
    "checker_version": Column(pa.int32(), "the version of the checker that gave the verdicts"),
    "coverage": Column(
        pa.float64(), "the share of statements that the test case reaches; null if not run or not known"
    ),
    "parent_id": Column(_TEXT, "the kernel that this one was derived from, or null"),
}

_KEYS = {name: ROW[name] for name in ("id", "target")} | {"task": Column(_TEXT, "`forward`, `backward` or `python`")}
_FOR_MIXING = {name: ROW[name] for name in ("kernel_type", "size")} | {
    "wording": Column(pa.int32(), "which wording the prompt has; all but 0 give the answer's signature"),
    "prompt_tokens": Column(pa.int32(), "the question's tokens; null if no tokenizer was given"),
    "completion_tokens": Column(pa.int32(), "the tokens that the answer adds; null if no tokenizer was given"),
}
_PROMPT_COMPLETION = {"prompt": Column(_TEXT, "the question"), "completion": Column(_TEXT, "the answer")}
_CHAT = {"messages": Column(_MESSAGES, "the question from `user` and the answer from `assistant`")}
PROMPT_COMPLETION = _KEYS | _PROMPT_COMPLETION | _FOR_MIXING
CHAT = _KEYS | _CHAT | _FOR_MIXING


def schema(columns: dict[str, Column]) -> pa.Schema:
    return pa.schema([(name, column.type) for name, column in columns.items()])
