"""A module as text with its syntax tree, and changes to it that keep the author's layout."""
