"""Matrix products whose gradients need no transposed copies."""

import jax
from jax import lax
from jaxtyping import Array, Float


@jax.custom_vjp
def product(x: Float[Array, "*B N C"], kernel: Float[Array, "*B C D"]) -> Float[Array, "*B N D"]:
    return x @ kernel


def _backward(factors: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    """The kernel's gradient is up to twice as fast with the narrower factor first."""
    x, kernel = factors
    if not x.shape[-2] > x.shape[-1] > grad.shape[-1]:
        return grad @ kernel.mT, x.mT @ grad
    return grad @ kernel.mT, lax.optimization_barrier(grad.mT @ x).mT


product.defvjp(lambda *factors: (product(*factors), factors), _backward)


def flat_matmul(x: Float[Array, "*B C"], kernel: Float[Array, "C D"]) -> Float[Array, "*B D"]:
    """One product of two matrices, whatever the leading axes are."""
    return product(x.reshape(-1, x.shape[-1]), kernel).reshape(*x.shape[:-1], -1)
