"""A pretrained network from timm: loading it, and its ONNX graph."""

import io
import warnings
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn

from bitfleet.errors import BitfleetError, nearest, quoted
from bitfleet.families.pretrained import architectures
from bitfleet.model.supernet import Pretrained

SHORT_NAMES = {
    "mobilenetv3": "mobilenetv3_small_100.lamb_in1k",
    "mobilenetv4": "mobilenetv4_conv_small.e2400_r224_in1k",
}


def _timm_name(name: str) -> str:
    if Path(name).expanduser().is_dir():
        return f"local-dir:{Path(name).expanduser()}"
    known = SHORT_NAMES.get(name.lower(), name.removeprefix("timm/"))
    if not timm.is_model(known):
        hint = nearest(known, [*SHORT_NAMES, *timm.list_pretrained()])
        raise BitfleetError(
            f"the pretrained network {quoted(name)} is neither a folder nor a name in timm"
            + (f"; did you mean '{hint}'?" if hint else "")
        )
    return known


class PretrainedNet(nn.Module):
    """Takes float RGB [N, 3, H, W] in 0..1, at any size."""

    body: Any  # timm's models share an interface, but no class
    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str) -> None:
        super().__init__()
        known = _timm_name(name)
        try:
            self.body = timm.create_model(known, pretrained=True, exportable=True)
        except Exception as error:  # the hub's client and timm raise many unrelated kinds
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise BitfleetError(
                f"cannot load the pretrained network {quoted(name)}: {cause}\nWithout access to "
                "huggingface.co, download its config.json and model.safetensors on another machine, "
                "and give their folder: --pretrained FOLDER"
            ) from error
        config = self.body.pretrained_cfg
        self.name = config["architecture"] if known.startswith("local-dir:") else known
        self.register_buffer("mean", torch.tensor(config["mean"]).view(-1, 1, 1))
        self.register_buffer("deviation", torch.tensor(config["std"]).view(-1, 1, 1))

    def checked(self, sides: tuple[int, ...]) -> Pretrained:
        """Refuses, before any training, a network that bitfleet could not run."""
        architectures(exported := self.exported(sides))
        return exported

    def forward(self, images: Tensor) -> Tensor:
        return self.body((images - self.mean) / self.deviation)

    def exported(self, sides: tuple[int, ...]) -> Pretrained:
        """As an ONNX graph with its BatchNorm folded, for any height and width."""
        file, side = io.BytesIO(), sides[-1]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the tracing exporter, which needs no further package
            try:
                torch.onnx.export(
                    self.eval(),
                    (torch.zeros(1, 3, side, side, device=self.mean.device),),
                    file,  # type: ignore[arg-type]
                    input_names=["image"],
                    output_names=["logits"],
                    dynamic_axes={"image": {0: "batch", 2: "height", 3: "width"}},
                    opset_version=17,
                    dynamo=False,
                )
            except (RuntimeError, AssertionError) as error:
                raise BitfleetError(
                    f"{self.name} cannot be exported at {side} pixels ({str(error).splitlines()[0]}). "
                    "Choose a convolutional network, such as mobilenetv4."
                ) from error
        return Pretrained(self.name, file.getvalue(), sides)
