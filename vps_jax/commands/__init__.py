"""A module for each command. Its docstring is the help, beside `define_flags` and `run`.

`REQUIRED` names the flags that must be given, and `OPERANDS` describes any other words that `run`
takes. Heavy imports wait inside `run`, so that help and mistakes come before JAX loads.
"""
