"""DeepLab2's Panoptic-DeepLab and ViP-DeepLab checkpoints. TensorFlow only reads the file."""

import pathlib
import re
import tarfile
import tempfile
from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from vps_jax.config.deeplab import DEEPLAB2
from vps_jax.config.model_settings import ModelSettings, ViPDeepLabSettings, VPSTransformerSettings
from vps_jax.datasets.label_spaces import CITYSCAPES, KITTI_STEP, MOTCHALLENGE_STEP
from vps_jax.errors import UserError, about, choose, name_some
from vps_jax.io.files import TAR_ERRORS, is_stray, local_path, natural_key, tar_members
from vps_jax.models import build_model
from vps_jax.models.variables import Weights, weight_shapes
from vps_jax.structures import LabelSpace, Size
from vps_jax.weights.model_files import SavedModel
from vps_jax.weights.sources import fitted


class Recipe(NamedTuple):
    """What DeepLab2's configs say of a data set, and its checkpoints don't."""

    labels: LabelSpace
    size: int  # The short side of its frames.
    crop: Size  # In training, less 1. The ASPP pools over this.
    stuff_area: int = 2048
    frame_step: int = 1


RECIPES = {
    "cityscapes_dvps": Recipe(CITYSCAPES, 1024, (512, 1024), frame_step=5),
    "cityscapes": Recipe(CITYSCAPES, 1024, (1024, 2048)),
    "kitti_step": Recipe(KITTI_STEP, 375, (384, 1248), stuff_area=0),
    "motchallenge_step": Recipe(MOTCHALLENGE_STEP, 1080, (1088, 1920), stuff_area=0),
}

# The model zoo's names are BACKBONE_osSTRIDE_MODEL_DATA, but for a few of other models.
_ZOO_NAME = re.compile(r"_os(?P<stride>16|32)_[a-z]+_deeplab_(?P<data>.+)")
_OTHER_ZOO_NAME = re.compile(r"kmax_\w+_train|max_deeplab_\w+_os\d+_|\w+_imagenet1k")
# The first that fits DATA gives the classes. Net surgery cut Cityscapes' down to MOTChallenge's.
_ZOO_DATA = {
    r"cityscapes\w+_netsurgery_last_layer|motchallenge": "motchallenge_step",
    r"cityscapes_dvps": "cityscapes_dvps",
    r"cityscapes": "cityscapes",
    r"kitti": "kitti_step",
}
_SUPPORTED = "Panoptic-DeepLab or ViP-DeepLab on ResNet-50, ResNet-50-Beta or Wide ResNet-41"
# What a zoo name can say that rules its checkpoint out.
_UNSUPPORTED = {
    r"imagenet1k": "an ImageNet classifier",
    r"^kmax_": "kMaX-DeepLab",
    r"^max_deeplab": "MaX-DeepLab",
    r"axial_deeplab": "Axial-DeepLab",
    r"motion_deeplab|netsurgery_first": "Motion-DeepLab",
    r"^mobilenet": "built on MobileNet",
    r"^swidernet": "built on SWideRNet",
    r"_deeplab_coco": "trained on COCO",
    r"_deeplab_semkitti": "trained on SemKITTI-DVPS",
}

_VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"
_TRAINING_STATE = r"global_step|save_counter|(backbone_)?optimizer/.*|.*/\.OPTIMIZER_SLOT/.*"
# In order. The first four turn the exporter's names into the trainer's.
_RENAMES = (
    (r"^_model/(_decoder/)?_", ""),
    (r"_head/conv_block/", "_head_without_last_layer/"),
    (r"_head/final_conv/", "_head_last_layer/"),
    (r"^semantic_head_last_layer/", "semantic_last_layer/"),
    (r"^encoder/_stem/_(?=conv/|batch_norm/)", "backbone/conv1/_"),
    (r"^encoder/_stem/", "backbone/"),
    (
        r"^encoder/_stage(\d)/_block(\d+)",
        lambda m: f"backbone/layer{int(m[1]) - 1}_{int(m[2]) - 1}",
    ),
    (r"^next_instance_", "next_"),
    (r"^semantic_(head_without_)?last", r"semantic_logits_\1last"),
    (r"_regression_head_", "_offset_head_"),
    (r"^(semantic|instance|next)_([a-z]+)_head_without_last_layer/", r"\1/\2_head/"),
    (r"^(semantic|instance|next)_([a-z]+)_(head_)?last_layer/", r"\1/\2/"),
    (r"^(semantic|instance|next)_decoder/", r"\1/"),
    (r"_aspp/_aspp_conv(\d)/_conv_bn_act", lambda m: f"aspp/rate{3 * int(m[1])}"),
    (r"_aspp/_aspp_pool/_conv_bn_act", "aspp/pool"),
    (r"_aspp/_conv_bn_act", "aspp/pointwise"),
    (r"_aspp/_proj_conv_bn_act", "aspp/project"),
    (r"_low_level_conv", "skip"),
    (r"_fusion_conv", "fuse"),
    (r"_conv1_bn_act/_depthwise/(_depthwise_conv/)?", ""),
    (r"_conv1_bn_act/_pointwise", "pointwise"),
    (r"_conv(\d)_bn(_act)?", r"conv\1"),
    (r"_shortcut", "downsample"),
    (r"_conv/kernel", "kernel"),
    (r"depthwise_kernel", "depthwise"),
    (r"_batch_norm/gamma", "bn/scale"),
    (r"_batch_norm/beta", "bn/bias"),
    (r"_batch_norm/moving_(mean|var)\w*", r"bn/\1"),
)


def _find_prefix(folder: pathlib.Path, source: str) -> pathlib.Path:
    """The one checkpoint under a folder or, in a training run's, the last."""
    found = [path for path in folder.rglob("*.index") if not is_stray(path.name)]
    if len({path.parent for path in found}) != 1:
        names = name_some(sorted(str(path.relative_to(folder)) for path in found))
        raise UserError(
            f"{source} holds several checkpoints: {names}. Name one."
            if found
            else f"{source} holds no TensorFlow checkpoint: it has no .index file."
        )
    return max(found, key=lambda path: natural_key(path.name)).with_suffix("")


def _import_tensorflow() -> ModuleType:
    try:
        import tensorflow
    except Exception as error:  # Beside a NumPy that it doesn't know, it can raise anything.
        if isinstance(error, ModuleNotFoundError) and error.name == "tensorflow":
            cause = "isn't installed"
        else:
            reason = str(error).strip().partition("\n")[0]
            cause = (
                f"fails to import beside NumPy {np.__version__} ({type(error).__name__}: {reason})"
            )
        raise UserError(
            f"reading DeepLab2's files needs TensorFlow, which {cause}. Add the deeplab2 extra, "
            'which brings a TensorFlow and a NumPy that work together: pip install ".[deeplab2]" '
            'in a checkout, or else pip install "tensorflow>=2.22.1" "numpy<2.6".'
        ) from None
    return tensorflow


def _read_prefix(prefix: pathlib.Path, source: str) -> dict[str, np.ndarray]:
    tf = _import_tensorflow()
    try:
        reader = tf.train.load_checkpoint(str(prefix))
        return {
            name.removesuffix(_VALUE): reader.get_tensor(name)
            for name in reader.get_variable_to_shape_map()
            if name.endswith(_VALUE) and not re.fullmatch(_TRAINING_STATE, name[: -len(_VALUE)])
        }
    except (tf.errors.OpError, IndexError, RuntimeError) as error:
        raise UserError(f"{source}: not a whole checkpoint ({error}).") from None


def read_tensors(source: str) -> dict[str, np.ndarray]:
    """The model's tensors, from a .tar.gz, a folder, or a checkpoint's prefix or .index file."""
    path = local_path(source.removesuffix(".index"))
    if path.with_name(f"{path.name}.index").is_file():
        return _read_prefix(path, source)
    if path.is_dir():
        return _read_prefix(_find_prefix(path, source), source)
    with tempfile.TemporaryDirectory() as folder:
        try:
            with about(source), tarfile.open(path) as archive:
                members = tar_members(archive)
                wanted = (m for m in members if re.search(r"\.(index|data-[\d-]+of-\d+)$", m.name))
                archive.extractall(folder, wanted, filter="data")
        except TAR_ERRORS:
            raise UserError(f"{source}: not a whole .tar.gz. Did the download finish?") from None
        return _read_prefix(_find_prefix(pathlib.Path(folder), source), source)


def _renamed(tensors: Mapping[str, np.ndarray]) -> Weights:
    weights = {}
    for name, value in tensors.items():
        for pattern, replacement in _RENAMES:
            name = re.sub(pattern, replacement, name)  # type: ignore[call-overload]
        if name.endswith("/depthwise"):
            value = value[..., 0]
        elif re.fullmatch(r"\w+/(logits|center|offset)/kernel", name):
            value = value[0, 0]
        weights[name] = value
    return weights


def _backbone(weights: Weights) -> str:
    if "backbone/layer0_0/conv1/kernel" in weights:
        return "wide_resnet41"
    return "resnet50_beta" if "backbone/conv3/kernel" in weights else "resnet50_deeplab2"


def _settings(weights: Weights, recipe: Recipe, output_stride: int) -> ModelSettings:
    common: dict[str, Any] = DEEPLAB2
    is_vip = any(path.startswith("next/") for path in weights)
    # At stride 16, DeepLab2 doubles the ASPP's rates for Panoptic-DeepLab, but not for ViP-DeepLab.
    decoder = {"pool_window": recipe.crop, "scale_rates": not is_vip}
    values = common | {
        "backbone": _backbone(weights),
        "output_stride": output_stride,
        "decoder": common["decoder"] | decoder,
        "postprocess": common["postprocess"] | {"stuff_area": recipe.stuff_area},
    }
    if is_vip:
        return ViPDeepLabSettings.from_dict(values)
    image_model_only = {"video": {"attention": "none"}, "flow": {"enabled": False}}
    return VPSTransformerSettings.from_dict(values | image_model_only)


def convert(
    source: str, tensors: Mapping[str, np.ndarray], dataset: str, output_stride: int
) -> SavedModel:
    """`tensors` has DeepLab2's names. Every one must find its place, but for the depth head's."""
    recipe, weights = choose("data set", dataset, RECIPES), _renamed(tensors)
    if depth := [path for path in weights if path.startswith("depth_head")]:
        print("The depth head is dropped: depth isn't predicted here.")
        weights = {path: value for path, value in weights.items() if path not in depth}
    settings = _settings(weights, recipe, output_stride)
    expected = weight_shapes(build_model(settings, recipe.labels))
    advice = f"Is it {_SUPPORTED}, for {dataset}?"
    return SavedModel(
        weights=fitted(source, weights, expected, advice),
        labels=recipe.labels,
        settings=settings,
        size=recipe.size,
        frame_step=recipe.frame_step,
        fill_void=False,
        tracker="next_frame" if settings.family == "vip_deeplab" else "memory",
        dataset=dataset,
        scenes={},
        data_checksum=None,
        trained_on=[dataset],
    )


def _zoo_name(source: str) -> str:
    """The innermost part of a path that is named as in the model zoo, if any is."""
    parts = reversed(pathlib.PurePath(source).parts)
    return next((x for x in parts if _ZOO_NAME.search(x) or _OTHER_ZOO_NAME.match(x)), "")


def _read_zoo_name(name: str) -> tuple[str | None, int | None]:
    """The data set and the output stride, as far as the name gives them."""
    for pattern, what in _UNSUPPORTED.items():
        if re.search(pattern, name):
            raise UserError(
                f"by its name this is {what}. Only {_SUPPORTED} can be imported, for "
                f"{', '.join(RECIPES)}. If the name misleads, give --dataset and --output_stride."
            )
    if not (fields := _ZOO_NAME.search(name)):
        return None, None
    datasets = (x for pattern, x in _ZOO_DATA.items() if re.match(pattern, fields["data"]))
    return next(datasets, None), int(fields["stride"])


def load_checkpoint(
    source: str, dataset: str | None = None, output_stride: int | None = None
) -> SavedModel:
    """No checkpoint holds its data set or output stride, but the model zoo's names do."""
    if not any(local_path(f"{source}{suffix}").exists() for suffix in ("", ".index")):
        raise UserError(f"{source}: no such archive, folder or checkpoint.")
    name = "" if dataset and output_stride else _zoo_name(source)
    with about(source):
        named_dataset, named_stride = _read_zoo_name(name)
    dataset, output_stride = dataset or named_dataset, output_stride or named_stride
    if not dataset or not output_stride:
        raise UserError(
            f"{source} doesn't say what it was trained on. Give --dataset={'|'.join(RECIPES)} and "
            "--output_stride=32|16, as in its DeepLab2 config."
        )
    choose("data set", dataset, RECIPES)
    model = convert(source, read_tensors(source), dataset, output_stride)
    if "_trainval" in name:
        print(f"It was trained on the val split of {dataset} too, so a score there means nothing.")
    if "_netsurgery_" in name and dataset == named_dataset:
        return model._replace(trained_on=["cityscapes"])
    return model
