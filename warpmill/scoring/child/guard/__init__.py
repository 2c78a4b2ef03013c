"""The guard: it runs a `python` answer so that no code of the answer's can alter how it is built.

The answer's code is rewritten to ask the guard for every value that it reads (rewriting.py). The guard gives it only
those on an allow-list (values.py), none of which can change anything but the answer's own kernel. Start at running.py.
"""
