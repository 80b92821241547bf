"""Makes the larger benchmark models, with seeded random weights, by each framework's own exporter.

Needs the packages in requirements/frameworks.txt. Models that already exist are kept.
"""

import argparse
import multiprocessing
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from suite import GENERATED_FOLDER, SETS

IMAGE_SIZE = 224
TOKENS = 128


def keras_to_tflite(architecture: str, quantize: bool, path: Path) -> None:
    import keras
    import tensorflow as tf

    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    image = keras.Input((IMAGE_SIZE, IMAGE_SIZE, 3), batch_size=None)
    # Softmax over random weights is nearly flat, and would hide any error in what comes before.
    settings: dict[str, Any] = {"weights": None, "classifier_activation": None}
    if architecture.startswith("MobileNetV3"):
        settings["include_preprocessing"] = False
    model = getattr(keras.applications, architecture)(input_tensor=image, **settings)

    def images(count: int) -> Any:
        return rng.uniform(-1, 1, (count, IMAGE_SIZE, IMAGE_SIZE, 3)).astype(np.float32)

    def calibration() -> Iterator[list[Any]]:
        return ([images(1)] for _ in range(4))

    # Without real statistics in batch norm, activations fade to nothing or grow without bound.
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(images(4), training=True)

    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if quantize:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = calibration
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
    path.write_bytes(converter.convert())


def torch_to_onnx(model: Any, inputs: dict[str, Any], path: Path) -> None:
    import torch

    torch.onnx.export(
        model.eval(),
        kwargs=inputs,
        f=path,
        input_names=list(inputs),
        external_data=False,
        verbose=False,
    )


def classifier_to_onnx(library: str, architecture: str, quantize: bool, path: Path) -> None:
    import timm
    import torch
    import torchvision

    torch.manual_seed(0)
    make = timm.create_model if library == "timm" else torchvision.models.get_model
    model = make(architecture)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    # timm starts residual branches at or near zero, where an engine could fold them away.
    for parameter in model.parameters():
        if parameter.ndim == 1 and parameter.abs().max() < 1e-3:
            torch.nn.init.uniform_(parameter, 0.1, 0.3)
    images = torch.rand(4, 3, IMAGE_SIZE, IMAGE_SIZE) * 2 - 1
    with torch.no_grad():
        model.train()(images)
    torch_to_onnx(model, {"x": images[:1]}, path)
    if quantize:
        quantize_onnx(path, [{"x": image[None].numpy()} for image in images])


def quantize_onnx(path: Path, calibration: list[dict[str, Any]]) -> None:
    """As ONNX Runtime advises for x86: unsigned activations, and a scale for each filter."""
    import onnx
    from onnxruntime import quantization

    feeds = iter(calibration)
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    quantization.quantize_static(
        onnx.load(path, "protobuf"),
        path,
        reader,
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
    )


def vit_tiny_to_onnx(path: Path) -> None:
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.ViTConfig(
        hidden_size=192, num_attention_heads=3, intermediate_size=768, num_labels=1000
    )
    inputs = {"pixel_values": torch.rand(1, 3, IMAGE_SIZE, IMAGE_SIZE)}
    torch_to_onnx(transformers.ViTForImageClassification(config), inputs, path)


def minilm_to_onnx(path: Path) -> None:
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.BertConfig(
        hidden_size=384, num_hidden_layers=6, intermediate_size=1536, use_cache=False
    )
    names = ("input_ids", "attention_mask", "token_type_ids")
    inputs = {name: torch.ones(1, TOKENS, dtype=torch.int64) for name in names}
    torch_to_onnx(transformers.BertModel(config, add_pooling_layer=False), inputs, path)


RECIPES: dict[str, Callable[[Path], None]] = {
    "keras_mobilenet_v2_f32.tflite": partial(keras_to_tflite, "MobileNetV2", False),
    "keras_mobilenet_v2_int8.tflite": partial(keras_to_tflite, "MobileNetV2", True),
    "keras_mobilenet_v3_large_f32.tflite": partial(keras_to_tflite, "MobileNetV3Large", False),
    "keras_mobilenet_v3_large_int8.tflite": partial(keras_to_tflite, "MobileNetV3Large", True),
    "keras_resnet50_f32.tflite": partial(keras_to_tflite, "ResNet50", False),
    "keras_resnet50_int8.tflite": partial(keras_to_tflite, "ResNet50", True),
    "torch_mobilenet_v2.onnx": partial(classifier_to_onnx, "torchvision", "mobilenet_v2", False),
    "torch_resnet50.onnx": partial(classifier_to_onnx, "torchvision", "resnet50", False),
    "torch_vit_tiny.onnx": vit_tiny_to_onnx,
    "torch_minilm_l6_128.onnx": minilm_to_onnx,
}

WIDER_KERAS = (
    "DenseNet121",
    "EfficientNetB0",
    "InceptionV3",
    "MobileNetV3Small",
    "ResNet50V2",
    "Xception",
)
WIDER_TORCH = (
    ("timm", "convnext_atto"),
    ("timm", "ghostnet_100"),
    ("timm", "mobilevit_xxs"),
    ("timm", "regnety_004"),
    ("timm", "resnext50_32x4d"),
    ("torchvision", "shufflenet_v2_x1_0"),
)


def wider_recipes() -> Iterator[tuple[str, Callable[[Path], None]]]:
    for precision, quantize in (("f32", False), ("int8", True)):
        for name in WIDER_KERAS:
            recipe = partial(keras_to_tflite, name, quantize)
            yield f"wider_{name.lower()}_{precision}.tflite", recipe
        for library, name in WIDER_TORCH:
            recipe = partial(classifier_to_onnx, library, name, quantize)
            yield f"wider_{name}_{precision}.onnx", recipe


RECIPES.update(wider_recipes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", default=["generated"], help=", ".join([*SETS, *RECIPES])
    )
    names = []
    for name in parser.parse_args().names:
        names += (
            [file for file in RECIPES if file.startswith(SETS[name])] if name in SETS else [name]
        )
    if unknown := [name for name in names if name not in RECIPES]:
        parser.error(f"there is no recipe for {', '.join(unknown)}")

    GENERATED_FOLDER.mkdir(parents=True, exist_ok=True)
    for name in names:
        path = GENERATED_FOLDER / name
        if path.exists():
            continue
        print(f"making {path}", flush=True)
        unfinished = path.with_suffix(".partial")
        # A process for each, because TensorFlow and PyTorch can crash when they share one.
        process = multiprocessing.Process(target=RECIPES[name], args=(unfinished,))
        process.start()
        process.join()
        if process.exitcode != 0:
            sys.exit(f"making {name} failed")
        unfinished.rename(path)


if __name__ == "__main__":
    main()
