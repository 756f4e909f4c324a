"""Operations on JAX arrays that know nothing of models or files.

In shapes, B is the batch, H and W are a map's height and width, and C and D are channels.
"""
