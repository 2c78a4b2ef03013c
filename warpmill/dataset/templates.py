"""Loads this package's templates."""

from collections.abc import Callable
from functools import cache

import jinja2


@cache
def template(name: str, **filters: Callable[..., object]) -> jinja2.Template:
    """Load a template by its path in this package. One for HTML escapes what is put into it."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=name.endswith(".html.jinja"),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"number": "{:,}".format, **filters}
    return environment.get_template(name)
