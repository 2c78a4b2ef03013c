"""The frozen benchmark: its questions, asking a server, and the results."""
