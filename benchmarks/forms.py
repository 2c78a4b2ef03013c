"""The statement forms of forward IR: each statement with its variables replaced by their types.

`float32 = wp::mul(float32, float32);` is one. A model can be expected to write only the forms that it has seen.
"""

import re

_HELPER_ADJOINT = re.compile(r"^(template<.*\n)?static [^\n(]*\badj_\w+_\d+\(\n(.*\n)*?}\n", re.M)
_STRUCT = re.compile(r"^struct (\w+)(.*\n)*?};", re.M)
_HELPER = re.compile(r"^static [^\n(]*\b(\w+_\d+)\($", re.M)
_DECLARATION = re.compile(r"(?:const )?(?!return)(?P<type>[\w:][\w:<>,*& ]*?) *&? ?\b(?P<name>var_\w+)( = .*|{})?[;,)]")
_VARIABLE = re.compile(r"\bvar_\w+")
# In this order, once the types are in: labels lose their numbers, rare sizes count as one, and so do all tiles.
_ERASURES = (
    (re.compile(r"\b(\w*(?:for|while|label|ret))_?\d+"), r"\1"),
    (re.compile(r"(?<![\w.])([57-9]|\d{2,})\b"), "N"),
    (re.compile(r"tile_\w+_t<.*?>>(,\w+>)?"), "tile"),
)
_FIELD = re.compile(r"(?:(?<=\.)|(?<=->))(?!shape\b)[A-Za-z_]\w*")


def _anonymous(text):
    """Without the definitions of structs, and with one name for all structs and one for all helpers."""
    words = {match[1]: "Struct" for match in _STRUCT.finditer(text)} | dict.fromkeys(_HELPER.findall(text), "helper")
    text = _STRUCT.sub("", text)
    return re.sub(rf"\b({'|'.join(words)})\b", lambda name: words[name[0]], text) if words else text


def _form(statement, types):
    if "helper(" in statement:
        return "helper call"
    form = _VARIABLE.sub(lambda name: types.get(name[0], "?"), _FIELD.sub("field", statement))
    for pattern, replacement in _ERASURES:
        form = pattern.sub(replacement, form)
    return form


def forms_of(row):
    types, forms = {}, set()
    for line in _anonymous(_HELPER_ADJOINT.sub("", row["ir_prelude"] or "") + row["ir_forward"]).splitlines():
        line = line.strip()
        if declaration := _DECLARATION.fullmatch(line):
            types[declaration["name"]] = declaration["type"].replace("wp::", "").replace(" ", "")
        elif "var_" in line and line.endswith((";", "{")):
            forms.add(_form(line, types))
    return forms
