"""Split a struct or transform that is only ever used field by field into a variable for each field."""

from collections import Counter

from warpmill.standalone.tree.building import is_zero, parts_of, zero
from warpmill.standalone.tree.nodes import Block, Expr, Field, Statement, Variable, mentions_of, nodes_of, walk
from warpmill.standalone.tree.rewriting import map_nodes, map_statements
from warpmill.standalone.tree.statements import Assign


def _cleared(statement: Statement) -> Variable | None:
    return statement.defined if isinstance(statement, Assign) and is_zero(statement.value) else None


def split_fields(body: Block, candidates: set[Variable]) -> Block:
    """The fields that stay zero can then be dropped like any other variable."""
    mentions, cleared = mentions_of(body), Counter(map(_cleared, walk(body)))
    selected = Counter(node.args[0] for node in nodes_of(body) if isinstance(node, Field))
    own: dict[Expr, Variable] = {
        part: Variable(part.type, name=f"{whole.name}_{part.name}")
        for whole in mentions
        if whole in candidates and selected[whole] and selected[whole] + cleared[whole] == mentions[whole]
        for part in parts_of(whole)
        if isinstance(part, Field)
    }

    def split(statement: Statement) -> list[Statement]:
        whole = _cleared(statement)
        return [Assign(each, zero(each.type)) for part, each in own.items() if part.args[0] is whole] or [statement]

    if not own:
        return body
    return map_nodes(map_statements(body, split), lambda node: own.get(node, node))
