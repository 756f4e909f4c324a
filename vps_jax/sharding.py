"""The one place that knows the devices: the mesh, what is split over it, and the precision."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import AxisType, NamedSharding, PartitionSpec


class Layout:
    """Data parallelism over as many devices as divide the batch."""

    def __init__(self, batch_size: int) -> None:
        self.num_devices = math.gcd(batch_size, jax.device_count())
        devices = jax.devices()[: self.num_devices]
        mesh = jax.make_mesh((self.num_devices,), ("data",), (AxisType.Auto,), devices=devices)
        self.replicated = NamedSharding(mesh, PartitionSpec())
        self.batch = NamedSharding(mesh, PartitionSpec("data"))


def compute_dtype(precision: str) -> Any:
    """The type of activations. 'auto' is bfloat16 on accelerators and float32 on the CPU."""
    if precision == "auto":
        precision = "float32" if jax.default_backend() == "cpu" else "bfloat16"
    return jnp.dtype(precision)
