import jax
import numpy as np
import pytest
import safetensors.numpy

from vps_jax import UserError
from vps_jax.models import variables
from vps_jax.nn.backbones import BACKBONES
from vps_jax.weights.timm import load_backbone


def backbone_shapes(name):
    shapes = jax.eval_shape(
        BACKBONES[name]().init, jax.random.key(0), np.zeros((1, 32, 32, 3), "f4")
    )
    return {f"backbone/{path}": shape for path, shape in variables.flatten(shapes).items()}


def thin_checkpoint():
    """The tensors that timm would save for `resnet10_thin`."""
    layers = [("conv1", "bn1", (16, 3, 7, 7))]
    for level, (before, width) in enumerate([(16, 16), (16, 32), (32, 64), (64, 128)], 1):
        block = f"layer{level}.0."
        layers.append((block + "conv1", block + "bn1", (width, before, 3, 3)))
        layers.append((block + "conv2", block + "bn2", (width, width, 3, 3)))
        if level > 1:
            layers.append((block + "downsample.0", block + "downsample.1", (width, before, 1, 1)))
    rng, tensors = np.random.default_rng(0), {"fc.weight": np.zeros(1)}
    for conv, norm, shape in layers:
        tensors[f"{conv}.weight"] = rng.random(shape, np.float32)
        for leaf in "weight", "bias", "running_mean", "running_var", "num_batches_tracked":
            tensors[f"{norm}.{leaf}"] = rng.random(shape[0], np.float32)
    return tensors


def test_every_tensor_is_accounted_for(tmp_path):
    def load(tensors):
        safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")
        return load_backbone(str(tmp_path), backbone_shapes("resnet10_thin"))

    tensors = thin_checkpoint()
    weights = load(tensors)
    assert (
        weights["backbone/layer2_0/conv1/kernel"][1, 2, 3, 4]
        == tensors["layer2.0.conv1.weight"][4, 3, 1, 2]
    )
    assert (
        weights["backbone/layer2_0/downsample/bn/var"]
        == tensors["layer2.0.downsample.1.running_var"]
    ).all()
    with pytest.raises(UserError, match="unknown backbone/extra"):
        load(tensors | {"extra.weight": np.zeros(1)})
    with pytest.raises(UserError, match="another shape"):
        load(tensors | {"bn1.bias": np.zeros(1)})
    del tensors["bn1.bias"]
    with pytest.raises(UserError, match="lacks backbone/conv1/bn/bias"):
        load(tensors)


@pytest.mark.peer
@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_imagenet_features_match_pytorch(name):
    import timm
    import torch

    images = np.random.default_rng(0).normal(size=(2, 96, 160, 3)).astype(np.float32)
    peer = timm.create_model(f"{name}.a1_in1k", pretrained=True, features_only=True).eval()
    with torch.no_grad():
        expected = [
            x.permute(0, 2, 3, 1).numpy() for x in peer(torch.tensor(images).permute(0, 3, 1, 2))
        ]
    weights = load_backbone(f"timm/{name}.a1_in1k", backbone_shapes(name))
    weights = {path.removeprefix("backbone/"): value for path, value in weights.items()}
    weights = variables.as_variables(weights)
    for ours, theirs in zip(
        jax.jit(BACKBONES[name]().apply)(weights, images), expected[1:], strict=True
    ):
        error = np.abs(ours - theirs).max() / np.abs(theirs).max()
        print(name, ours.shape, error)
        assert error < 1e-4


@pytest.mark.peer
def test_hrnet_matches_timm_with_random_weights(tmp_path):
    import safetensors.torch
    import timm
    import torch

    torch.manual_seed(0)
    peer = timm.create_model("hrnet_w48").eval()
    images = np.random.default_rng(0).normal(size=(1, 96, 160, 3)).astype(np.float32)
    with torch.no_grad():
        for name, x in peer.state_dict().items():
            if x.ndim == 4:
                x.normal_(0, 0.7 * x[0].numel() ** -0.5)
            elif x.ndim == 1:
                x.uniform_(0.7, 1.3) if name.endswith(("var", "weight")) else x.normal_(0, 0.2)
        safetensors.torch.save_file(peer.state_dict(), tmp_path / "model.safetensors")
        peer.incre_modules = None  # It then gives its four branches.
        expected = peer.forward_features(torch.tensor(images).permute(0, 3, 1, 2))
    weights = load_backbone(str(tmp_path), backbone_shapes("hrnet_w48"))
    weights = variables.as_variables({p.removeprefix("backbone/"): x for p, x in weights.items()})
    for ours, theirs in zip(BACKBONES["hrnet_w48"]().apply(weights, images), expected, strict=True):
        error = np.abs(ours - theirs.permute(0, 2, 3, 1).numpy()).max() / theirs.abs().max()
        print(ours.shape, error)
        assert error < 1e-4
