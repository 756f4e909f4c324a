"""Model families by name."""

from vps_jax.config.model_settings import ModelSettings
from vps_jax.errors import choose
from vps_jax.models.base import Model
from vps_jax.models.deeplab.model import VPSTransformer
from vps_jax.models.deeplab.vip import ViPDeepLab
from vps_jax.models.mask2former.model import Mask2Former
from vps_jax.registry import Registry
from vps_jax.runtime import mesh
from vps_jax.structures import LabelSpace

FAMILIES: Registry[type[Model]] = Registry(
    "models",
    {"vps_transformer": VPSTransformer, "vip_deeplab": ViPDeepLab, "mask2former": Mask2Former},
)


def build_model(settings: ModelSettings, labels: LabelSpace, precision: str = "auto") -> Model:
    family = choose("model family", settings.family, FAMILIES)
    return family(settings, labels, mesh.compute_dtype(precision))
