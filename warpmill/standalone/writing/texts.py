"""Write a kernel with all that it needs, each part after what it uses, and nothing that it does not use."""

import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field

from warpmill.records.standalone import StandaloneCode
from warpmill.records.targets import Target
from warpmill.standalone.tree.nodes import (
    Call,
    Cast,
    Constant,
    Construct,
    Expr,
    Function,
    Item,
    Literal,
    Origin,
    Variable,
)
from warpmill.standalone.tree.types import Buffer, Pointer, Struct, Tensor, Type, is_scalar, members
from warpmill.standalone.writing.bodies import ReadyBody, ready_helper
from warpmill.standalone.writing.expressions import ExpressionWriter, is_named_component
from warpmill.standalone.writing.lines import INDENT, WIDTH, wrapped
from warpmill.standalone.writing.lowering import UPDATE_OPERATORS, shortest_body
from warpmill.standalone.writing.names import GlobalNames
from warpmill.standalone.writing.reserved import member_name
from warpmill.standalone.writing.statements import StatementWriter
from warpmill.standalone.writing.types import define_tensor, parts_of_tensor

# NVRTC has no headers, and so lacks these. Its `__int_as_float` cannot set a constant.
_CUDA_MACROS = {"INFINITY": "__builtin_bit_cast(float, 0x7f800000)", "NAN": "__builtin_bit_cast(float, 0x7fc00000)"}


@dataclass
class _Section:
    """One of the three texts, by kind of definition."""

    tensors: list[Tensor] = field(default_factory=list)
    constants: list[Constant] = field(default_factory=list)
    structs: list[str] = field(default_factory=list)
    functions: list[str] = field(default_factory=list)


def _comment_lines(comments: tuple[str, ...]) -> list[str]:
    return [f"// {line}".rstrip() for line in comments]


def _joined(parts: list[str]) -> str:
    """Join definitions. One of several lines has a blank line on each side."""
    text = ""
    for previous, part in zip([None, *parts], parts, strict=False):
        text += "" if previous is None else "\n\n" if "\n" in previous + part else "\n"
        text += part
    return text


# Gives the comments of each of a struct's fields, and under "" those of the struct.
StructComments = Callable[[Struct], dict[str, tuple[str, ...]]]


def write_code(
    forward: Function, backward: Function | None, target: Target, comments: StructComments
) -> StandaloneCode:
    names = GlobalNames(target, ())
    code = _Writer(target, names, comments).code(forward, backward)
    # Which of the library's names are taken is known only now, and seldom matters.
    if names.clash_with_the_library():
        code = _Writer(target, GlobalNames(target, names.of_the_library), comments).code(forward, backward)
    return code


class _Writer:
    def __init__(self, target: Target, names: GlobalNames, struct_comments: StructComments) -> None:
        self._target, self._struct_comments = target, struct_comments
        self._names, self._device = names, "__device__ " * target.for_gpu
        self._library = self._authors = _Section()
        self._defined: set[Hashable] = set()
        self._type_names: dict[Type, str] = {}
        self._indexed: set[Type] = set()
        self._kernel_params: tuple[Variable, ...] = ()

    def code(self, forward: Function, backward: Function | None) -> StandaloneCode:
        self._kernel_params = forward.params
        prelude, own, gradient = _Section(), _Section(), _Section()
        for entry_point in filter(None, (forward, backward)):
            self._names.name_kernel(entry_point, entry_point.name)
        self._library, self._authors = prelude, own
        self._function(forward, is_kernel=True)
        if backward:
            self._library = self._authors = gradient
            self._function(backward, is_kernel=True)
        library, kernel, its_gradient = map(self._text, (prelude, own, gradient))
        start = "\n\n".join(
            filter(None, (self._macros(library + kernel) if self._target.for_gpu else "#include <math.h>", library))
        )
        more = self._macros(its_gradient, start) if self._target.for_gpu else ""
        return StandaloneCode(
            prelude=start and f"{start}\n",
            forward=f"{kernel}\n",
            backward="\n\n".join(filter(None, (more, its_gradient))) + "\n" if backward else None,
        )

    def _macros(self, text: str, defined: str = "") -> str:
        missing = (name for name in _CUDA_MACROS if name in text and f"#define {name} " not in defined)
        used = (name for name in missing if re.search(rf"\b{name}\b", text))
        return "\n".join(f"#ifndef {name}\n#define {name} {_CUDA_MACROS[name]}\n#endif" for name in used)

    def _text(self, section: _Section) -> str:
        tensors = (define_tensor(type_, self._device, type_ in self._indexed) for type_ in section.tensors)
        groups = [
            list(filter(None, tensors)),
            list(self._constants(section.constants)),
            section.structs,
            section.functions,
        ]
        return "\n\n".join(_joined(group) for group in groups if group)

    def _constants(self, constants: list[Constant]) -> Iterator[str]:
        names = self._names
        for group in dict.fromkeys(constant.group for constant in constants):
            own = [constant for constant in constants if constant.group == group]
            if group:
                own.sort(key=lambda constant: getattr(constant.value, "value", 0))
                lines = (INDENT + self._constant(each, member_name(each.name)) for each in own)
                yield "\n".join((f"namespace {names.of_group(group)} {{", *lines, "}"))
            else:
                yield "\n".join(
                    line
                    for each in own
                    for line in (
                        *_comment_lines(each.comments),
                        *wrapped(self._constant(each, names.of_constant(each))),
                    )
                )

    def _constant(self, constant: Constant, name: str) -> str:
        type_ = constant.type
        assert constant.value is not None
        # A GPU cannot read a constexpr struct or array of the host.
        qualifier = "__constant__" if self._target.for_gpu and not is_scalar(type_) else "constexpr"
        declarator = (
            f"{self._names.of_type(type_.cell)} {name}[{type_.size}]"
            if isinstance(type_, Buffer)
            else f"{self._names.of_type(type_)} {name}"
        )
        writer = ExpressionWriter(StatementWriter(self._names, (), (), ()))
        return f"{qualifier} {declarator} = {writer.initializer(constant.value)};"

    def _is_new(self, thing: Hashable) -> bool:
        is_new = thing not in self._defined
        self._defined.add(thing)
        return is_new

    def _type(self, type_: Type) -> str:
        """Define a type unless it is defined. Return the name that its use takes from a function's variables."""
        if isinstance(type_, Pointer | Buffer):
            return self._type(type_.cell)
        if type_ not in self._type_names:
            if isinstance(type_, Tensor):
                for part in parts_of_tensor(type_):
                    self._type(part)
                self._library.tensors.append(type_)
            elif isinstance(type_, Struct):
                text = self._struct(type_)
                self._authors.structs.append(text)
            self._type_names[type_] = self._names.of_type(type_)
        return self._type_names[type_]

    def _struct(self, struct: Struct) -> str:
        comments = self._struct_comments(struct)
        lines = [*_comment_lines(comments.get("", ())), f"struct {self._names.of_type(struct)} {{"]
        for name, member in members(struct):
            # A member may have the name of a type, which `struct` then tells from it.
            is_hidden = self._type(member) in dict(members(struct))
            lines += [INDENT + line for line in _comment_lines(comments.get(name, ()))]
            lines.append(f"{INDENT}{'struct ' * is_hidden}{self._names.of_type(member)} {member_name(name)};")
        return "\n".join((*lines, "};"))

    def _needs(self, node: Expr) -> Iterator[str]:
        """Define what a node needs, and yield the global names that it is written with."""
        if isinstance(node, Call):
            self._function(node.function)
            yield self._names.of_function(node.function)
        elif isinstance(node, Constant) and node.value:
            for part in node.value.nodes:
                self._type(part.type)
            if self._is_new(node):
                (self._authors if node.is_authors else self._library).constants.append(node)
            yield self._names.of_constant(node)
        elif isinstance(node, Item) and not is_named_component(node):
            self._note_indexed(node.args[0].type)
        elif isinstance(node.type, Buffer) and node.type.length:
            yield from (name for part in node.type.length.nodes for name in self._needs(part))
        name = self._type(node.type)
        if isinstance(node, Variable | Construct | Cast | Literal):
            yield name

    def _note_indexed(self, type_: Type) -> None:
        self._indexed.add(type_)
        if isinstance(type_, Tensor) and type_.kind == "transform":
            self._indexed.update(parts_of_tensor(type_))

    def _function(self, function: Function, is_kernel: bool = False) -> None:
        if self._target.name in function.built_in or not self._is_new(function):
            return
        if function.text:
            self._library.functions.append(function.text.replace("@", self._qualifier(function, is_kernel)))
            return
        if is_kernel:
            body = ReadyBody(function, function.body, self._target.for_gpu)
        else:
            body = ready_helper(function, shortest_body(function, self._defined), self._target.for_gpu)
        used = tuple(name for node in body.needs for name in self._needs(node))
        self._type(function.result)
        for callee in function.native_calls:
            self._function(callee)
        declared, lines = body.written(self._names, used, self._kernel_params if is_kernel else None)
        bounds = f" __launch_bounds__({function.block_size})" if function.block_size else ""
        result = self._names.of_type(function.result) + bounds
        opening = f"{self._qualifier(function, is_kernel)}{result} {self._names.of_function(function)}("
        head = wrapped(
            f"{opening}{', '.join(declared)}) {{", " " * len(opening) if len(opening) <= WIDTH // 3 else 2 * INDENT
        )
        is_simple = function.origin is Origin.LIBRARY and (len(lines) == 1 or function.name in UPDATE_OPERATORS)
        one_line = " ".join((*head, *map(str.strip, lines), "}"))
        is_short = is_simple and len(one_line) <= WIDTH and "//" not in one_line
        section = self._library if function.origin is Origin.LIBRARY else self._authors
        section.functions.append(
            "\n".join((*_comment_lines(function.comments), *([one_line] if is_short else [*head, *lines, "}"])))
        )

    def _qualifier(self, function: Function, is_kernel: bool) -> str:
        if is_kernel:
            return 'extern "C" ' + "__global__ " * self._target.for_gpu
        return f"{self._device}inline " if function.origin is Origin.LIBRARY else self._device or "static "
