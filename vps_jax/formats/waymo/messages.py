"""The fields of Waymo's protocol buffers that panoptic labels need. Others are skipped."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Each field's number, and its type. A list is a repeated field.
_SCHEMA: dict[str, dict[str, tuple[int, Any]]] = {
    "Frame": {"context": (1, "Context"), "timestamp": (2, "int64"), "images": (4, ["Image"])},
    "Context": {"name": (1, "string"), "calibrations": (2, ["Calibration"])},
    "Calibration": {
        "camera": (1, "int32"),
        "intrinsic": (2, ["double"]),
        "extrinsic": (3, "Transform"),
        "width": (4, "int32"),
        "height": (5, "int32"),
    },
    "Transform": {"values": (1, ["double"])},
    "Image": {"camera": (1, "int32"), "jpeg": (2, "bytes"), "label": (10, "Label")},
    "Label": {
        "divisor": (1, "int32"),
        "png": (2, "bytes"),
        "objects": (3, ["Object"]),
        "sequence_id": (4, "string"),
        "coverage": (5, "bytes"),
    },
    "Object": {"local_id": (1, "int32"), "global_id": (2, "int32"), "is_tracked": (3, "bool")},
    "Submission": {
        "account_name": (1, "string"),
        "unique_method_name": (2, "string"),
        "authors": (3, ["string"]),
        "affiliation": (4, "string"),
        "description": (5, "string"),
        "method_link": (6, "string"),
        "frame_dt": (7, "int32"),
        "runtime_ms": (8, "float"),
        "predictions": (9, "Predictions"),
    },
    "Predictions": {"frames": (1, ["Prediction"])},
    "Prediction": {
        "label": (1, "Label"),
        "context": (2, "string"),
        "timestamp": (3, "int64"),
        "camera": (4, "int32"),
    },
}


def _classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="waymo.proto")
    for name, fields in _SCHEMA.items():
        message = file.message_type.add(name=name)
        for field, (number, spec) in fields.items():
            kind, label = (spec[0], "REPEATED") if isinstance(spec, list) else (spec, "OPTIONAL")
            typed = {"type_name": kind} if kind in _SCHEMA else {"type": f"TYPE_{kind.upper()}"}
            message.field.add(name=field, number=number, label=f"LABEL_{label}", **typed)
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())


MESSAGES = _classes()
