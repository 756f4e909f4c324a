"""A module for each command: its docstring is the help, beside `add_flags` and `run`.

Heavy imports wait inside `run`, so that a mistake is reported before JAX loads.
"""
