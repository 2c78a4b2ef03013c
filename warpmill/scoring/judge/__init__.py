"""Judging a model's answers: the launches that they face, what those show, and the reward."""
