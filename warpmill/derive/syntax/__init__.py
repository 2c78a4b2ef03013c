"""Parse a module, and change its text in ways that keep the author's layout."""
