"""The one place that knows the devices: the mesh, what is split over it, and the precision."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import mesh_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jaxtyping import Shaped

from vps_jax.errors import UserError
from vps_jax.structures import Clip

_AXES = ("data", "height")


def arrange_devices(devices: Sequence[Any], height: int) -> Shaped[np.ndarray, "data height"]:
    """A grid of devices, `height` to a row, in which the devices of a row have fast links."""
    # Each node of a GPU cluster counts as a slice too, but there the order of ids is the best.
    slices = {getattr(device, "slice_index", 0) for device in devices if device.platform == "tpu"}
    if len(slices) <= 1:
        shape = (len(devices) // height, height)
        return mesh_utils.create_device_mesh(shape, devices, allow_split_physical_axes=True)
    in_a_slice = len(devices) // len(slices)
    if in_a_slice % height:
        raise UserError(f"config.mesh.height={height} doesn't divide a slice of {in_a_slice}.")
    return mesh_utils.create_hybrid_device_mesh(
        (in_a_slice // height, height), (len(slices), 1), devices, allow_split_physical_axes=True
    )


class Layout:
    """Clips are split over the mesh's `data` axis, and their rows over its `height` axis."""

    def __init__(self, batch_size: int, accumulate: int, height: int, shard_weights: bool) -> None:
        self.batch_size, self._shard_weights = batch_size, shard_weights
        available, clips = jax.device_count(), batch_size // accumulate
        if available % height:
            raise UserError(f"config.mesh.height={height} doesn't divide the {available} devices.")
        shape = (math.gcd(clips, available // height), height)
        self.num_devices = math.prod(shape)
        if self.num_devices < available:
            problem = (
                f"{clips} clips at a time, each over {height} of the {available} devices, use only "
                f"{self.num_devices}. Change config.batch_size or config.mesh.height."
            )
            if jax.process_count() > 1:
                raise UserError(problem)
            print(problem)
        devices = arrange_devices(jax.devices()[: self.num_devices], height)
        self._mesh = Mesh(devices, _AXES, axis_types=(AxisType.Auto,) * 2)
        self.replicated = self._split()
        frames, table = self._split("data", None, "height"), self._split("data")
        self.batch = Clip[Any](frames, frames, table, table, self._split(*_AXES), table)
        parts = table.addressable_devices_indices_map((batch_size,)).values()
        # The clips of a batch that this process loads.
        self.own_clips = np.unique([np.arange(batch_size)[part] for part in parts])

    def _split(self, *axes: Any) -> NamedSharding:
        return NamedSharding(self._mesh, PartitionSpec(*axes))

    def of_weights(self, tree: Any) -> Any:
        """With `shard_weights`, each array's longest axis that divides is split over the mesh."""

        def sharding(x: Any) -> NamedSharding:
            fitting = [side * (side % self.num_devices == 0) for side in x.shape]
            if not self._shard_weights or not any(fitting):
                return self.replicated
            return self._split(*[None] * fitting.index(max(fitting)), _AXES)

        return jax.tree.map(sharding, tree)

    def place_weights[T](self, tree: T) -> T:
        """From whole arrays that every process has."""

        def place(x: Any, sharding: NamedSharding) -> jax.Array:
            # The step donates its state, so it gets a copy.
            return jax.make_array_from_process_local_data(sharding, np.array(x), x.shape)

        return jax.tree.map(place, tree, self.of_weights(tree))

    def place_clips(self, clips: Clip) -> Clip[jax.Array]:
        """From this process's `own_clips`."""
        shapes = [(self.batch_size, *x.shape[1:]) for x in clips]
        return Clip(*map(jax.make_array_from_process_local_data, self.batch, clips, shapes))

    def fetch[T](self, tree: T) -> T:
        """Whole NumPy arrays. Every process must call it."""
        if self._shard_weights:
            tree = jax.jit(_unchanged, out_shardings=self.replicated)(tree)
        return jax.tree.map(np.array, jax.device_get(tree))


def _unchanged[T](tree: T) -> T:
    return tree


def compute_dtype(precision: str) -> Any:
    """The type of activations. 'auto' is bfloat16 on accelerators and float32 on the CPU."""
    if precision == "auto":
        precision = "float32" if jax.default_backend() == "cpu" else "bfloat16"
    return jnp.dtype(precision)
