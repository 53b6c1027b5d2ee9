"""Wrote version-2/ when run with commit 5bfbea9, the second release. It needs that commit's code.

The files are never written again: a later format gets a folder of its own beside them.
"""

import io
import json
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from frames import LEARNED_FROM, SCORED, frames_by_condition
from torch import nn

from bitfleet import Runtime
from bitfleet.data import load_dataset
from bitfleet.model import SearchSpace, Stage, load_supernet, random_supernet, save_supernet
from bitfleet.model.supernet import Pretrained
from bitfleet.runtime import METHODS

FOLDER = Path(__file__).resolve().with_name("version-2")
FLEET = """supernet: supernet.bfs
data: fashion-mnist
search: {simulations: 2}
groups:
  - {name: cameras, profile: stm32h747, count: 2, stream: {corruptions: [fog], frames: 40}}
  - {name: boards, profile: raspberry-pi-5, count: 2, stream: {corruptions: [fog], frames: 40}}
"""


def bitfleet(*arguments):
    subprocess.run([sys.executable, "-m", "bitfleet", *map(str, arguments)], check=True, cwd=FOLDER)


def convolution(inputs, outputs, kernel, stride=1, groups=1):
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU())


def tiny_network():
    """A few separable convolutions, trained on the bundled held-out images, as an ONNX graph."""
    torch.manual_seed(0)
    net = nn.Sequential(
        *(convolution(3, 16, 3, 2), convolution(16, 24, 3, 2)),
        *(convolution(24, 24, 3, groups=24), convolution(24, 32, 1)),
        *(convolution(32, 32, 3, 2, groups=32), convolution(32, 48, 1)),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(48, 10)),
    )
    split = load_dataset("fashion-mnist", (28, 28, 3)).held_out
    images = torch.tensor(np.asarray(split.images)).permute(0, 3, 1, 2) / 255
    labels = torch.tensor(split.labels).long()
    optimiser, steps = torch.optim.Adam(net.parameters()), 500
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.02, total_steps=steps)
    for rows in torch.randint(len(labels), (steps, 32)):
        optimiser.zero_grad()
        nn.functional.cross_entropy(net(images[rows]), labels[rows], label_smoothing=0.1).backward()
        optimiser.step()
        schedule.step()
    file, axes = io.BytesIO(), {"image": {0: "batch", 2: "height", 3: "width"}}
    names = {"input_names": ["image"], "output_names": ["logits"]}
    torch.onnx.export(
        net.eval(), images[:1], file, **names, dynamic_axes=axes, opset_version=17, dynamo=False
    )
    return Pretrained("tiny", file.getvalue(), (24, 28))


def write_supernet(reference):
    bundled = load_supernet("fashion-mnist")
    stages = (Stage((32, 64), 1, (1, 3), (1,)), Stage((32, 64), 1, (3,), (1,)))
    supernet = random_supernet(SearchSpace((28, 28, 1), 10, bundled.space.stems[:1], stages))
    metadata = {"data": "fashion-mnist"}
    supernet = replace(supernet, labels=bundled.labels, metadata=metadata, pretrained=tiny_network())
    save_supernet(supernet, FOLDER / "supernet.bfs")
    for name, tensor in supernet.tensors.items():
        reference[f"sum of {name}"] = tensor.astype(np.float64).sum()


def write_states(family, methods, reference, facts):
    """Each device has seen noise and then a veil. Its answers are those of a restart under each."""
    model = FOLDER / f"{family}.bfm"
    frames, labels = frames_by_condition(Runtime(model).input_shape[2])
    reference[f"{family} logits"] = Runtime(model, "source").run(frames["clean"][:50])
    facts[family] = {"fingerprint": Runtime(model).fingerprint, "states": {}}
    for method in methods:
        runtime = Runtime(model, method)
        for condition in ("noise", "veil"):
            runtime.run(frames[condition][LEARNED_FROM])
        runtime.save_state(FOLDER / f"{family}-{method}.bfstate")
        if method == "prior-norm":
            runtime.save_report(FOLDER / f"{family}.bfr", f"{family} camera")
        accuracy = {}
        for condition, images in frames.items():
            answers = runtime.predict(images[SCORED]).argmax(1)
            reference[f"{family}-{method} under {condition}"] = answers.astype(np.uint8)
            accuracy[condition] = float(np.mean(answers == labels[SCORED]))
        facts[family]["states"][method] = {"settings": runtime.settings, "accuracy": accuracy}


def write_graph(family):
    """An adaptive graph, its state after a veil, and the report made from the two."""
    bitfleet("export", f"{family}.bfm", "--format", "onnx", "--adaptive", "--out", f"{family}.onnx")
    session = onnxruntime.InferenceSession(FOLDER / f"{family}.onnx")
    image, state = session.get_inputs()
    state = np.zeros(state.shape, np.float32)
    for pixels in frames_by_condition(image.shape[3])[0]["veil"][:200]:
        _, state, _ = session.run(None, {"image": pixels[None] / np.float32(255), "state": state})
    state.tofile(FOLDER / f"{family}-graph-state.bin")
    bitfleet("report", f"{family}.onnx", f"{family}-graph-state.bin", "--out", f"{family}-graph.bfr")


def main():
    FOLDER.mkdir()
    reference, facts = {}, {}
    write_supernet(reference)
    search = ("search", "--device", "raspberry-pi-5", "--architecture")
    bitfleet(*search, "smallest", "--supernet", "fashion-mnist", "--out", "binary.bfm")
    bitfleet(*search, "tiny@28", "--supernet", "supernet.bfs", "--out", "ordinary.bfm")
    for family, methods in ("binary", METHODS), ("ordinary", ("source", "prior-norm")):
        write_states(family, methods, reference, facts)
        write_graph(family)
    np.savez_compressed(FOLDER / "reference.npz", **reference)
    (FOLDER / "facts.json").write_text(json.dumps(facts, indent=1) + "\n")

    (FOLDER / "fleet.yaml").write_text(FLEET)
    bitfleet("profile", "--seconds", 3, "--out", "profile.yaml")
    bitfleet("evaluate", "ordinary.bfm", "--corruptions", "fog", "--images", 40, "--out", "evaluation.json")
    with tempfile.TemporaryDirectory() as scratch:
        bitfleet("simulate", "--fleet", "fleet.yaml", "--workers", 1, "--out", f"{scratch}/run")
        shutil.copytree(f"{scratch}/run", FOLDER / "simulation", ignore=shutil.ignore_patterns("*.html"))


main()
