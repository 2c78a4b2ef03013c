"""Find out about a function without running it: its types, effects and data flow."""
