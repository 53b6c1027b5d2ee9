"""The model under evaluation, whichever kind it is, and how a method is started on it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from bitfleet.adaptation.registry import adapt, adapt_subnet, method_class
from bitfleet.data import Fit, Shape, Split
from bitfleet.errors import BitfleetError
from bitfleet.evaluation.method_choice import MethodChoice
from bitfleet.families import BINARY, AnyModel, family_of, load_model, open_runtime
from bitfleet.model import Model

SOURCE_IMAGES = 2048  # at most, for the class tables and warm-up of a torch method
SOURCE_BATCH = 64
PICKLE_SUFFIXES = (".pt", ".pth", ".pkl", ".ckpt", ".bin")
FILE_SUFFIXES = (".bfm", ".bfs", ".onnx", ".tflite", ".safetensors")


class Learner(Protocol):
    """What `Runtime` and the torch methods have in common."""

    @property
    def memory(self) -> Any: ...

    def run(self, images: np.ndarray, /, *, recognised: np.ndarray | None = None) -> np.ndarray: ...

    def reset(self) -> None: ...


@dataclass(frozen=True)
class Subject:
    name: str
    network: Any  # a model of either family, or a torch.nn.Module on [N, C, H, W]
    shape: Shape | None = None  # None if it takes images at the data's own size
    labels: Sequence[str] | None = None  # None if its outputs are only numbered
    preprocess: Callable[[Any], Any] | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)  # of a bitfleet model

    @classmethod
    def of(cls, network: AnyModel | Any, name: str) -> "Subject":
        if isinstance(network, AnyModel):
            return cls(
                name, network, network.architecture.input_shape, network.labels, None, network.metadata
            )
        return cls(name, network, getattr(network, "input_shape", None), getattr(network, "labels", None))

    @property
    def fit(self) -> Fit:
        """A torch model gets the centre crop that ImageNet's networks expect."""
        return self.network.fit if isinstance(self.network, AnyModel) else "crop"

    @property
    def device_methods(self) -> Sequence[str]:
        """Those that its family runs on a device. A torch model is compared on the binary family's."""
        return (family_of(self.network) if isinstance(self.network, AnyModel) else BINARY).methods

    @property
    def runs_in_torch(self) -> bool:
        return isinstance(self.network, Model) or not isinstance(self.network, AnyModel)

    def engine(self, choice: MethodChoice) -> str:
        if (
            isinstance(self.network, AnyModel)
            and choice.name in self.device_methods
            and not choice.force_torch
        ):
            return "native" if isinstance(self.network, Model) or self.network.int8 else "onnxruntime"
        if not self.runs_in_torch:
            raise BitfleetError(
                f"an ordinary network runs {' and '.join(self.device_methods)}. For other "
                "methods, give the torch model that it came from."
            )
        return "torch"

    def check(self, choice: MethodChoice) -> None:
        """Refuses bad settings now, rather than after the methods before it have run."""
        for key in {"model", "method", "threads", "device", "source"} & set(choice.settings):
            raise BitfleetError(f"{key!r} is not a setting of {choice.name}")
        if self.engine(choice) != "torch":
            self.start(choice)
        else:
            method_class(choice.name).Settings.checked(choice.name, choice.settings)

    def start(
        self, choice: MethodChoice, source: Split | None = None, threads: int = 1, device: str = "cpu"
    ) -> Learner:
        if self.engine(choice) != "torch":
            return open_runtime(self.network, choice.name, threads=threads, **choice.settings)
        batches = None
        if source is not None:
            starts = range(0, min(len(source), SOURCE_IMAGES), SOURCE_BATCH)
            parts = (source[start : start + SOURCE_BATCH] for start in starts)
            batches = [(part.images, part.labels) for part in parts]
        options = {"source": batches, "device": _prepare_torch(threads, device), **choice.settings}
        if isinstance(self.network, Model):
            return adapt_subnet(self.network, choice.name, **options)
        return adapt(self.network, choice.name, preprocess=self.preprocess, **options)


def load_subject(text: str) -> Subject:
    """From a .bfm file, `module:factory`, or a Hugging Face name or folder."""
    path = Path(text).expanduser()
    if path.suffix.lower() in PICKLE_SUFFIXES:
        raise BitfleetError(
            f"{text} is a pickle, which can run any code, so bitfleet does not load it. "
            "Write a function that returns the model, and name it as module:function."
        )
    if path.suffix.lower() == ".onnx":
        raise BitfleetError(f"Turn {text} into a .bfm file first, with `bitfleet import`.")
    if path.is_file():
        return Subject.of(load_model(path), text)

    from bitfleet.evaluation.torch_models import from_factory, from_hugging_face

    if re.fullmatch(r"[\w.]+:\w+", text):
        return Subject(text, *from_factory(text))
    # A mistyped path must not be sent to a server.
    is_hub_name = (
        re.fullmatch(r"\w[\w.-]*/[\w.-]+", text)
        and not path.parent.exists()
        and path.suffix.lower() not in FILE_SUFFIXES
    )
    if is_hub_name or (path / "config.json").is_file():
        return Subject(text, *from_hugging_face(text if is_hub_name else str(path)))
    raise BitfleetError(
        f"There is no model {text!r}. Give a .bfm file, a supernet, module:function, "
        "or a Hugging Face model's name or folder."
    )


def _prepare_torch(threads: int, device: str) -> str:
    import torch

    if not re.fullmatch(r"cpu|cuda(:\d+)?", device):
        raise BitfleetError(f"the torch device is cpu, cuda or cuda:N, not {device!r}")
    if device != "cpu" and int(device.partition(":")[2] or 0) >= torch.cuda.device_count():
        raise BitfleetError(f"torch finds no {device} on this machine")
    torch.set_num_threads(threads)
    return device
