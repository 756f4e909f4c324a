"""Forms of operations that are faster than the plain ones on XLA's CPU back end, and only there.

Each gives the result of its plain form, up to rounding. `switch.cpu_form` ties the two together,
and only `vps_jax.ops` imports from this folder.
"""
