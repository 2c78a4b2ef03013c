"""The scorer over HTTP, which `warpmill serve` runs.

running.py listens, and guard.py lets a request in. The routes in app.py, openenv.py and nemo_gym.py put its answers in
queue.py, whose threads have the pool score them.
"""
