"""TFLite's Fourier transform, and its suppression of overlapping boxes."""

import numpy as np
from flatbuffers import flexbuffers

from operator_cases.builders import Built, Case, tflite_case, tflite_model
from operator_cases.onnx_signal import boxes, scores
from operator_cases.operands import Shape, fixed, floats, integers
from tflite_writer import Graph, Node, Tensor, constant

INDICES = integers(type="int32")
FRAMES = {"window_size": 480, "stride": 320, "magnitude_squared": True}
MELS = {
    "lower_frequency_limit": 20,
    "upper_frequency_limit": 4000,
    "filterbank_channel_count": 40,
    "dct_coefficient_count": 10,
}


def spectrum(shape: Shape, length: list[int], operator: str = "RFFT2D") -> Case:
    """The transform and a function of its result, as models have them."""
    x = floats(*shape)

    def build(rng: np.random.Generator) -> Built:
        signal, magnitudes = Tensor("float32", shape), Tensor("float32")
        numbers = Tensor("complex64", (*shape[:-2], length[0], length[1] // 2 + 1))
        nodes = [
            Node("RFFT2D", [signal, constant(length)], [numbers]),
            Node("COMPLEX_ABS" if operator == "RFFT2D" else operator, [numbers], [magnitudes]),
        ]
        return tflite_model([Graph([signal], [magnitudes], nodes)], [x.array(rng)])

    return Case("tflite", operator, f"{x} {length}", build)


def detection(count: int, classes: int, by_class: bool) -> Case:
    limits = {"max_detections": 10, "max_classes_per_detection": 1, "detections_per_class": 100}
    thresholds = {"nms_score_threshold": 1e-8, "nms_iou_threshold": 0.6}
    scales = {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    fields = {**limits, **thresholds, **scales, "num_classes": classes, "use_regular_nms": by_class}
    return tflite_case(
        "TFLite_Detection_PostProcess",
        floats(1, count, 4),
        scores(1, count, classes + 1),
        fixed(floats(count, 4, low=0.1, high=0.9)),
        outputs=[floats()] * 4,
        kind=bytes(flexbuffers.Dumps(fields)),
    )


CASES = [
    *(
        spectrum((frames, 1, size), [1, size], operator)
        for operator in ("COMPLEX_ABS", "IMAG", "REAL")
        for frames, size in ((96, 512), (49, 256))
    ),
    *(
        spectrum(shape, length)
        for shape, length in (
            ((96, 1, 400), [1, 512]),
            ((1, 1, 16384), [1, 16384]),
            ((4, 128, 128), [128, 128]),
        )
    ),
    *(
        case
        for count, most in ((1917, 10), (8400, 100))
        for operands in [(boxes(count), scores(count), most, 0.5, 0.01)]
        for case in (
            tflite_case("NON_MAX_SUPPRESSION_V4", *operands, outputs=[INDICES, INDICES]),
            tflite_case(
                "NON_MAX_SUPPRESSION_V5", *operands, 0.5, outputs=[INDICES, floats(), INDICES]
            ),
        )
    ),
    tflite_case("AudioSpectrogram", floats(16000, 1), kind=bytes(flexbuffers.Dumps(FRAMES))),
    tflite_case("Mfcc", floats(1, 49, 257, low=0), [16000], kind=bytes(flexbuffers.Dumps(MELS))),
    detection(1917, 90, False),
    detection(19206, 90, False),
    detection(1917, 20, True),
]
