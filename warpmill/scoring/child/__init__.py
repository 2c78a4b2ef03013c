"""What runs inside the sandbox: translating, compiling and launching a model's answers."""
