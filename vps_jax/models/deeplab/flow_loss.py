"""The flow's losses, which need no labels. Flow is (dy, dx) in pixels, from t to t − 1."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, UInt8

from vps_jax.models.deeplab.loss import weighted_mean
from vps_jax.ops.resize import resize_planes, shrink
from vps_jax.ops.warp import warp_image
from vps_jax.ops.windows import local_mean
from vps_jax.structures import OUTPUT_STRIDE


def _dissimilarity(
    a: Float[Array, "B 3 H W"], b: Float[Array, "B 3 H W"]
) -> Float[Array, "B H-2 W-2"]:
    """0.15 L1 + 0.85 (1 − SSIM)/2, of images with values from 0 to 1."""
    mean_a, mean_b = local_mean(a), local_mean(b)
    product, squares = mean_a * mean_b, mean_a**2 + mean_b**2
    covariance = local_mean(a * b) - product
    variances = local_mean(a * a + b * b) - squares
    ssim = (2 * product + 0.01**2) * (2 * covariance + 0.03**2)
    ssim /= (squares + 0.01**2) * (variances + 0.03**2)
    error = 0.15 * jnp.abs(a - b)[..., 1:-1, 1:-1] + 0.85 * jnp.clip((1 - ssim) / 2, 0, 1)
    return error.mean(1)


def _planes(images: UInt8[Array, "B H W 3"]) -> Float[Array, "B 3 H W"]:
    return jnp.moveaxis(images, -1, 1) / 255.0


def photometric_loss(
    flow: Float[Array, "B h w 2"],
    current: UInt8[Array, "B H W 3"],
    previous: UInt8[Array, "B H W 3"],
    valid: Bool[Array, "B H W"],
    strides: Sequence[int],
) -> Float[Array, ""]:
    """How badly the warped previous frame matches the current one, averaged over `strides`.

    The flow is at stride 4. Coarse strides give a gradient where motion is larger than the texture.
    """
    losses = []
    for stride in strides:
        now, before = shrink(_planes(current), stride), shrink(_planes(previous), stride)
        if stride < OUTPUT_STRIDE:
            scaled = resize_planes(flow, now.shape[-2:])
        else:
            scaled = shrink(jnp.moveaxis(flow, -1, 1), stride // OUTPUT_STRIDE)
        warped, inside = jax.vmap(warp_image)(before, scaled / stride)
        weight = (inside & (shrink(valid, stride) == 1))[:, 1:-1, 1:-1]
        losses.append(weighted_mean(_dissimilarity(now, warped), weight))
    return jnp.stack(losses).mean()


def smoothness_loss(
    flow: Float[Array, "B h w 2"], current: UInt8[Array, "B H W 3"]
) -> Float[Array, ""]:
    """Second differences of the flow, as a share of the image's short side, away from edges."""
    field = jnp.moveaxis(flow, -1, 1) / min(current.shape[1:3])
    image = shrink(_planes(current), OUTPUT_STRIDE)
    total = jnp.float32(0)
    for axis in (-2, -1):
        edges = jnp.abs(jnp.diff(image, axis=axis)).mean(1, keepdims=True)
        edges = jax.lax.slice_in_dim(edges, 1, None, axis=axis)
        total += (jnp.abs(jnp.diff(field, 2, axis=axis)) * jnp.exp(-10 * edges)).mean() / 2
    return total


def end_point_loss(
    flow: Float[Array, "B h w 2"], known: Float[Array, "B 2 H W"], valid: Bool[Array, "B H W"]
) -> Float[Array, ""]:
    """The mean distance from a `known` flow, in pixels."""
    errors = jnp.moveaxis(flow, -1, 1) - shrink(known, OUTPUT_STRIDE)
    weight = shrink(valid, OUTPUT_STRIDE) == 1
    distances = jnp.sqrt(jnp.square(errors).sum(1) + 1e-4)
    return weighted_mean(distances, weight)
