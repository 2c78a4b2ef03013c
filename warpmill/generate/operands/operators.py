"""Applying the catalogue's operations to expressions, and carrying what is known of them along."""

from functools import partial

from warpmill.generate.policies.catalogue import BY_SIGNATURE, Op
from warpmill.generate.tree.intervals import Interval, absolute, multiply
from warpmill.generate.tree.nodes import NONE, Expr, call, node, number, type_value
from warpmill.generate.tree.types import INT, MAT22, MAT33, REAL, SPATIAL, UINT, Type


def apply_op(op: Op, *args: Expr) -> Expr:
    interval = op.interval(*[arg.interval for arg in args])
    if op.text == "*" and op.result is REAL and args[0] == args[1]:
        interval = multiply(absolute(args[0].interval), absolute(args[0].interval))
    result = node(op.form, op.text, args, op.result, interval)
    if not op.sign or (op.sign == "sum" and not all(arg.sign_inputs for arg in args)):
        return result
    sign_inputs = NONE
    for position, arg in enumerate(args):
        sign_inputs |= arg.sign_inputs.difference(
            *[other.dependencies for other in args[:position] + args[position + 1 :]]
        )
    return result._replace(sign_inputs=sign_inputs)


def apply(text: str | Type, *args: Expr) -> Expr:
    """An operator, a builtin by name, or a constructor by type."""
    return apply_op(BY_SIGNATURE[text, tuple(arg.type for arg in args)], *args)


add, sub, mul = (partial(apply, operator) for operator in "+-*")


def real(value: float) -> Expr:
    return number(float(value), REAL)


def integer(value: int) -> Expr:
    return number(value, INT)


def zero(type_: Type) -> Expr:
    """In the form that Warp lets a loop change."""
    return node("new", "", () if type_ is SPATIAL else (number(0 if type_ in (INT, UINT) else 0.0, type_),), type_)


def identity(type_: Type) -> Expr:
    size = integer({MAT22: 2, MAT33: 3}[type_])
    return call("wp.identity", type_=type_, interval=Interval(0.0, 1.0), n=size, dtype=type_value(REAL))


def component(value: Expr, *indices: Expr) -> Expr:
    return node("index", "", (value, *indices), REAL, value.interval)._replace(sign_inputs=value.sign_inputs)


def member(value: Expr, name: str) -> Expr:
    return node("member", name, (value,), REAL, value.interval)._replace(sign_inputs=value.sign_inputs)
