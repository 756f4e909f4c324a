"""Meshes of real machines, through JAX's own code on stand-in devices."""

import dataclasses
import itertools

import pytest

from vps_jax import UserError
from vps_jax.runtime.mesh import arrange_devices


@dataclasses.dataclass(frozen=True)
class Device:
    id: int
    platform: str
    device_kind: str
    process_index: int
    slice_index: int
    coords: tuple = ()
    core_on_chip: int = 0


def tpus(kind, x, y, z=1, cores=1, slices=1):
    """A host has 2×2 chips."""
    places = itertools.product(range(slices), range(z), range(y), range(x), range(cores))
    hosts = {}
    return [
        Device(
            n, "tpu", kind, hosts.setdefault((s, i // 2, j // 2, k), len(hosts)), s, (i, j, k), c
        )
        for n, (s, k, j, i, c) in enumerate(places)
    ]


def gpus(nodes, each):
    return [Device(n, "gpu", "NVIDIA H100", n // each, n // each) for n in range(nodes * each)]


MACHINES = {
    "v3-8": tpus("TPU v3", 2, 2, cores=2),
    "v3-32": tpus("TPU v3", 4, 4, cores=2),
    "v4-32": tpus("TPU v4", 2, 2, 4),
    "v4-128": tpus("TPU v4", 4, 4, 4),
    "v5litepod-8": tpus("TPU v5 lite", 2, 4),
    "v5litepod-32": tpus("TPU v5 lite", 4, 8),
    "v5p-64": tpus("TPU v5p", 2, 4, 4),
    "v6e-8": tpus("TPU v6 lite", 2, 4),
    "v6e-16": tpus("TPU v6 lite", 4, 4),
    "v6e-32": tpus("TPU v6 lite", 4, 8),
    "v6e-64": tpus("TPU v6 lite", 8, 8),
    "two slices of v6e-16": tpus("TPU v6 lite", 4, 4, slices=2),
    "2 nodes of 4 GPUs": gpus(2, 4),
    "3 nodes of 8 GPUs": gpus(3, 8),
}


@pytest.mark.parametrize("name", MACHINES)
def test_every_height_builds_and_no_row_leaves_its_slice_needlessly(name):
    devices = MACHINES[name]
    in_a_slice = sum(device.slice_index == 0 for device in devices)
    most = len(devices) if devices[0].platform == "gpu" else in_a_slice
    for height in (x for x in range(1, most + 1) if most % x == 0):
        grid = arrange_devices(devices, height)
        assert grid.shape == (len(devices) // height, height) and {*grid.flat} == {*devices}
        if in_a_slice % height == 0:
            assert all(len({device.slice_index for device in row}) == 1 for row in grid)


@pytest.mark.parametrize("name", ["v3-8", "v5litepod-8", "v6e-8"])
def test_a_small_batch_may_use_a_part_of_one_host(name):
    for count, height in (1, 1), (2, 1), (2, 2), (4, 1), (4, 2), (4, 4):
        assert arrange_devices(MACHINES[name][:count], height).shape == (count // height, height)


def test_rows_cant_span_tpu_slices():
    with pytest.raises(UserError, match="a slice of 16"):
        arrange_devices(MACHINES["two slices of v6e-16"], 32)
