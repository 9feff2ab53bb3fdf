"""Run the YuNet face detector (Wu, Peng and Yu 2023) on ONNX Runtime, in about half the time of OpenCV's own class."""

from functools import lru_cache

import cv2
import numpy as np

from faceaudit.telemetry import switch_off_telemetry

MIN_SCORE = 0.5
_MOST_OVERLAP = 0.3
_STRIDES = (8, 16, 32)
_OUTPUTS = [f"{name}_{stride}" for name in ("cls", "obj", "bbox", "kps") for stride in _STRIDES]


class YuNet:
    """The network, loaded from an ONNX file's bytes and changed to accept images of any size."""

    def __init__(self, model: bytes) -> None:
        switch_off_telemetry()
        import onnx
        import onnxruntime

        graph = onnx.load_from_string(model)
        del graph.graph.value_info[:]
        for output in graph.graph.output:
            output.type.tensor_type.ClearField("shape")
        height, width = graph.graph.input[0].type.tensor_type.shape.dim[2:]
        height.dim_param, width.dim_param = "height", "width"
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self._input = graph.graph.input[0].name
        self._session = onnxruntime.InferenceSession(graph.SerializeToString(), options, ["CPUExecutionProvider"])

    def faces(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the faces found in a uint8 RGB image and their scores, highest first.

        The faces are shaped (N, 7, 2): two corners of the box, then the five landmarks.
        """
        height, width = image.shape[:2]
        padded = cv2.copyMakeBorder(image, 0, -height % 32, 0, -width % 32, cv2.BORDER_CONSTANT)
        outputs = self._session.run(_OUTPUTS, {self._input: np.array([cv2.split(padded)[::-1]], np.float32)})
        face, present, box, points = (np.concatenate(outputs[head : head + 3], axis=1)[0] for head in (0, 3, 6, 9))
        scores = np.sqrt(face * present).ravel()
        found = np.flatnonzero(scores >= MIN_SCORE)
        cells, box = _cells(*padded.shape[:2])[found], box[found]
        centre, half = box[:, :2], np.exp(box[:, 2:]) / 2
        offsets = np.concatenate([centre - half, centre + half, points[found]], axis=1).reshape(-1, 7, 2)
        faces = (cells[..., :2] + offsets) * cells[..., 2:]
        boxes = np.concatenate([faces[:, 0], faces[:, 1] - faces[:, 0]], axis=1).astype(int)
        kept = list(cv2.dnn.NMSBoxes(boxes.tolist(), scores[found].tolist(), MIN_SCORE, _MOST_OVERLAP))
        return faces[kept], scores[found][kept]


@lru_cache(64)
def _cells(height: int, width: int) -> np.ndarray:
    """Return the column, row and stride of each cell of the network's grids, (cells, 1, 3), in the outputs' order."""
    grids = (np.mgrid[stride : stride + 1, : height // stride, : width // stride] for stride in _STRIDES)
    return np.concatenate([grid.reshape(3, 1, -1).T[..., ::-1] for grid in grids])
