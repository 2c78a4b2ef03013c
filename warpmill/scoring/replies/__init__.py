"""Taking a model's reply apart: its tags, its Markdown, and the definitions in it."""
