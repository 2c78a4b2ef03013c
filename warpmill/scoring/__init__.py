"""Scoring a model's answers by running them.

scorer.py has replies/ extract each answer's code, and hands it to pool.py or fleet.py. There judge.py makes the
question's trials, has runner.py run them in a sandbox (child/), and gives a score.
"""
