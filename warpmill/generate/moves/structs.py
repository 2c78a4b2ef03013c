"""Moves that declare and use structs."""

from warpmill.generate.builders.function import FunctionBuilder
from warpmill.generate.moves.outputs import new_output
from warpmill.generate.operands import inputs
from warpmill.generate.operands.expressions import expression, operand
from warpmill.generate.operands.operators import mul
from warpmill.generate.policies.vocabulary import SETTINGS_STRUCTS, plural
from warpmill.generate.tree.nodes import Assign, Expr, Param, node
from warpmill.generate.tree.types import REAL, VEC3, Type


def _declare(builder: FunctionBuilder, names: str) -> Type:
    struct = Type(builder.program.names.fresh(builder.program.words(names)))
    builder.program.structs[struct] = []
    return struct


def _field_types(builder: FunctionBuilder, budget: int) -> list[Type]:
    return [builder.rng.weighted(builder.types) for _ in range(builder.rng.between(2, max(2, min(budget, 4))))]


def _expose_field(builder: FunctionBuilder, value: Expr) -> None:
    key = f"{value.args[0].text}.{value.text}"
    builder.expose(key, value._replace(reads=frozenset((key,))))


def struct_param(builder: FunctionBuilder, _budget: int) -> bool:
    """From here on, uniform inputs are fields of one argument."""
    if builder.settings is not None or builder.caller is not None:
        return False
    struct = _declare(builder, SETTINGS_STRUCTS)
    name = builder.names.fresh([struct.name.lower()])
    builder.inputs.append(Param(name, struct))
    builder.settings = Expr("name", name, (), struct)
    builder.uniforms = []
    builder.define(mul(operand(builder, builder.rng.pick((REAL, VEC3)), 2), inputs.uniform(builder, REAL)))
    return True


def struct_array(builder: FunctionBuilder, budget: int) -> bool:
    if not builder.scope.sites:
        return False
    struct, site = _declare(builder, builder.program.theme.structs), builder.scope.sites[-1]
    noun = struct.name.lower()
    item = builder.bind(inputs.cell(inputs.new_array(builder, struct, len(site), [plural(noun)]), site), [noun, "item"])
    for type_ in _field_types(builder, budget):
        value = inputs.field(builder, item, builder.program.nouns(type_)[0], type_)
        root = frozenset((f"{item.text}.{value.text}",))
        _expose_field(builder, value._replace(dependencies=root, sign_inputs=root))
    return True


def struct_local(builder: FunctionBuilder, budget: int) -> bool:
    if budget < 3:
        return False
    struct = _declare(builder, builder.program.theme.structs)
    item = builder.bind(node("new", "", (), struct), [struct.name.lower(), "item"])
    fields = []
    for type_ in _field_types(builder, budget - 2):
        value = expression(builder, type_, 2)
        target = inputs.field(builder, item, builder.program.nouns(type_, derived=True)[0], type_)
        builder.emit(Assign(target, "=", value))
        fields.append(target._replace(interval=value.interval, dependencies=value.dependencies))
    if builder.caller is None and not builder.scope.in_loop and builder.chance("struct_is_stored"):
        array = new_output(builder, struct, len(builder.thread), [f"{plural(item.text)}_out"])
        builder.emit(Assign(inputs.cell(array, builder.thread), "=", item))
    else:
        for value in fields:
            _expose_field(builder, value)
    return True
