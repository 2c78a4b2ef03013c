"""The code that runs in the sandbox's processes: translating, compiling and launching a model's answers."""
