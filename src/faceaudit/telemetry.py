"""Switch off the telemetry of other libraries. Imports none of them."""

import os
import sys


def switch_off_telemetry() -> None:
    """Call this before importing OpenVINO, ONNX Runtime, timm, transformers or huggingface_hub.

    OpenVINO reports its own import through a separate package, and uses a silent stand-in when that package cannot be
    imported. ONNX Runtime, huggingface_hub and its transfer library read their variables once, as they start.
    """
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    if hub_constants := sys.modules.get("huggingface_hub.constants"):
        vars(hub_constants)["HF_HUB_DISABLE_TELEMETRY"] = True
