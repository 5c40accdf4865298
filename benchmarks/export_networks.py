"""Writes the benchmark's models into a folder: those that are named, or all of them.

PyTorch's exporter and onnxruntime's quantizer run with their default settings. Beside NAME.onnx go its inputs, and
last of all NAME.json, which lists them for compare_networks.py.
"""

import json
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime.quantization
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn

Inputs = dict[str, Any]
IMAGE = (1, 3, 224, 224)
TOKENS = 128
MINILM = "Xenova/all-MiniLM-L6-v2"


def double_conv(inputs: int, outputs: int) -> Any:  # noqa: ANN401
    layers = []
    for channels in (inputs, outputs):
        layers += [nn.Conv2d(channels, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers)


class UNet(nn.Module):  # type: ignore[misc]
    """Four levels down and up, with padded convolutions and transposed convolutions on the way up."""

    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256, 512)) -> None:
        super().__init__()
        self.down = nn.ModuleList(double_conv(a, b) for a, b in zip((3, *widths), widths, strict=False))
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, stride=2) for width in widths[-2::-1])
        self.merge = nn.ModuleList(double_conv(2 * width, width) for width in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x: Any) -> Any:  # noqa: ANN401
        skips = []
        for block in self.down[:-1]:
            skips.append(block(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = self.down[-1](x)
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], dim=1))
        return self.head(x)


def dcgan_generator() -> Any:  # noqa: ANN401
    layers = [nn.ConvTranspose2d(100, 512, 4, bias=False)]
    for inputs, outputs in ((512, 256), (256, 128), (128, 64), (64, 3)):
        layers += [nn.BatchNorm2d(inputs), nn.ReLU(), nn.ConvTranspose2d(inputs, outputs, 4, 2, 1, bias=False)]
    return nn.Sequential(*layers, nn.Tanh())


def calibrate(network: Any, shape: tuple[int, ...]) -> None:  # noqa: ANN401
    """Gives each batch norm random weights and the statistics of real activations.

    As constructed, they would be identities, and the signal would fade or saturate on its way through.
    """
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
            nn.init.uniform_(module.weight, 0.5, 1.5)
            nn.init.normal_(module.bias, std=0.3)
    with torch.no_grad():
        network.train()(torch.randn(2, *shape[1:]))
    network.eval()


def describe(model: Path, inputs: Inputs, **facts: str) -> None:
    files = [f"{model.stem}.input_{i}.npy" for i in range(len(inputs))]
    for file, values in zip(files, inputs.values(), strict=True):
        np.save(model.with_name(file), values.numpy())
    model.with_suffix(".json").write_text(json.dumps({"inputs": files, **facts}))


def export(model: Path, network: Any, inputs: Inputs) -> None:  # noqa: ANN401
    torch.onnx.export(network.eval(), (), model, kwargs=inputs, verbose=False)
    describe(model, inputs, group="float")


def convolutional(make: Callable[[], Any], shape: tuple[int, ...], model: Path, weights: str = "") -> None:
    """Without `weights`, the name of pretrained ones, they are seeded."""
    network = make()
    calibrate(network, shape)
    if weights:
        network.load_state_dict(load_file(hf_hub_download(weights, "model.safetensors")))
    x = torch.randn(shape)
    torch.onnx.export(network, (x,), model, verbose=False)
    describe(model, {"x": x}, group="convolutional")


def sentence() -> Inputs:
    tokens = torch.randint(1000, 30000, (1, TOKENS))
    return {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}


def resnet(model: Path) -> None:
    network = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    export(model, network, {"pixel_values": torch.randn(IMAGE)})


class RandomImages(onnxruntime.quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, count: int) -> None:
        self.images = ({"pixel_values": torch.randn(IMAGE).numpy()} for _ in range(count))

    def get_next(self) -> Inputs | None:
        return next(self.images, None)


def quantized_resnet(model: Path) -> None:
    source = need(model.parent, "hf_resnet50")
    onnxruntime.quantization.quantize_static(source, model, RandomImages(8))
    describe(model, {"pixel_values": torch.randn(IMAGE)}, group="quantized", float_model=source.name)


def minilm(file: str, model: Path, float_model: str = "") -> None:
    shutil.copyfile(hf_hub_download(MINILM, file), model)
    inputs = sentence() | {"token_type_ids": torch.zeros((1, TOKENS), dtype=torch.int64)}
    if float_model:
        describe(model, inputs, group="quantized", float_model=need(model.parent, float_model).name)
    else:
        describe(model, inputs, group="float")


def dinov2(model: Path) -> None:
    network = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    export(model, network, {"pixel_values": torch.randn(IMAGE)})


def whisper_encoder(model: Path) -> None:
    network = transformers.AutoModel.from_pretrained("openai/whisper-tiny").get_encoder()
    export(model, network, {"input_features": torch.randn(1, 80, 3000)})


def distilgpt2(model: Path) -> None:
    # The exporter takes no cache of keys and values as an output.
    network = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", use_cache=False)
    export(model, network, sentence())


MODELS: dict[str, Callable[[Path], None]] = {
    "resnet50": partial(convolutional, torchvision.models.resnet50, IMAGE, weights="timm/resnet50.a1_in1k"),
    "mobilenet_v2": partial(convolutional, torchvision.models.mobilenet_v2, IMAGE),
    "unet": partial(convolutional, UNet, (1, 3, 256, 256)),
    "dcgan": partial(convolutional, dcgan_generator, (1, 100, 1, 1)),
    "hf_resnet50": resnet,
    "minilm": partial(minilm, "onnx/model.onnx"),
    "dinov2": dinov2,
    "whisper_encoder": whisper_encoder,
    "distilgpt2": distilgpt2,
    "hf_resnet50_quantized": quantized_resnet,
    "minilm_quantized": partial(minilm, "onnx/model_quantized.onnx", float_model="minilm"),
}


def need(folder: Path, name: str) -> Path:
    """Writes the model unless it is there. Its data do not depend on what else has been written."""
    if name not in MODELS:
        sys.exit(f"there is no model '{name}'; choose among: {', '.join(MODELS)}")
    model = folder / f"{name}.onnx"
    if not model.with_suffix(".json").exists():
        with torch.random.fork_rng():
            torch.manual_seed(0)
            MODELS[name](model)
    return model


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or MODELS:
        need(folder, name)


if __name__ == "__main__":
    main()
