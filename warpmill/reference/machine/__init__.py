"""The machine that the interpreter runs on: types, lanes, values and memory."""
