"""What does each constant of prior-norm bring?

Usage: python benchmarks/rule_ablation.py [--supernet NAME] [--subnet smallest] [--data DATA] [--site FOLDER]

It builds a copy of this checkout in which the constants are variables, and needs GCC or Clang. Then it
switches each one off in turn, on streams of held-out images. Give as --site only one that serves for tuning.
"""

import argparse
import ctypes
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

CHECKOUT = Path(__file__).resolve().parents[1]
COPY = CHECKOUT / "build" / "ablation"
HEADER = "src/bitfleet/runtime/core/model/prior_rule.h"
# The value at which each does nothing, or else one that is far off. The others are part of the file formats.
SWITCHED_OFF = {
    "RECENT_FRAMES": 2,
    "RECENT_BONUS": 0,
    "FAR": 99,
    "DRIFT": 99,
    "SAME_SCENE": 0,
    "SAME_PICTURE": 0,
    "MOST_FRAMES": 64,
    "STRETCH_WEIGHT": 0,
    "TOLERATED_SHIFT": 0,
    "VARIETY_MARGIN": 0,
    "RUN_FRAMES": 0,
    "STRONG_CONDITION": 1e-6,
    "FIT_SLOPE": 0,
    "CAUTION": 0,
    "CONTRAST_CHANGE": 99,
    "FADING": 99,
}
CAUTIOUS = ("TOLERATED_SHIFT", "RUN_FRAMES", "STRONG_CONDITION", "FIT_SLOPE", "CAUTION")
EACH = 600


def build_copy():
    shutil.copytree(CHECKOUT / "src", COPY / "src", dirs_exist_ok=True)
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(CHECKOUT / name, COPY)
    variables = "".join(
        f'__attribute__((weak, visibility("default"))) float bf_rule_{name} = BF_RULE_{name};\n'
        f"#undef BF_RULE_{name}\n#define BF_RULE_{name} bf_rule_{name}\n"
        for name in SWITCHED_OFF
    )
    (COPY / HEADER).write_text((CHECKOUT / HEADER).read_text().replace("#endif", variables + "#endif"))
    command = [sys.executable, "setup.py", "build_ext", "--inplace", "--force"]
    subprocess.run(command, cwd=COPY, check=True, capture_output=True)


def streams_of(split, site):
    """By title: lists of (images to step through, images that are then only predicted, labels of both)."""
    from camera_streams import frames_of

    from bitfleet.data import CLEAN, CORRUPTIONS, Split

    def stream(*parts, scored=None):
        images, labels = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("images", "labels")
        )
        if scored is None:
            return images, images[:0], labels
        return images, scored.images, np.concatenate([np.full(len(labels), -1), scored.labels])

    day, night = frames_of(split, [CLEAN], 1200), frames_of(split, ["gaussian_noise"], EACH)
    count, rng = EACH * len(CORRUPTIONS), np.random.default_rng(0)
    streams = {
        "Clean": [stream(day)],
        "In turn": [stream(frames_of(split, CORRUPTIONS, count))],
        "Runs of 450": [stream(frames_of(split, CORRUPTIONS, count, "class-runs", 450))],
        "Mixed": [stream(frames_of(split, CORRUPTIONS, 3000, "mixed"))],
        "Still": [stream(frames_of(split, CORRUPTIONS[::3], 6000, "still", 30))],
        "Unknown": [stream(frames_of(split, [CLEAN], 400, unknown_share=0.9))],
        "Dawn": [stream(night, scored=day)],
        "Known night": [stream(night, day, Split(night.images[:5], night.labels[:5]), scored=night)],
    }
    if site is not None:
        classes = [site[np.flatnonzero(site.labels == label)] for label in np.unique(site.labels)]
        streams["Site"] = [
            stream(*(classes[index] for index in rng.permutation(len(classes)))) for _ in range(3)
        ]
        streams["Site, one class"] = list(map(stream, classes))
    return streams


def answers(model, method, stream):
    from bitfleet import Runtime

    runtime, (stepped, predicted, labels) = Runtime(model, method), stream
    return np.concatenate([runtime.run(stepped), runtime.predict(predicted)])[labels >= 0], labels[
        labels >= 0
    ]


def ablate(options):
    from untaught_sites import photos_of

    from bitfleet.method_reference import DEFAULT_METHOD, UNADAPTED
    from bitfleet.model import load_supernet
    from bitfleet.runtime import _core
    from bitfleet.search import deployable_model
    from bitfleet.search.images import divide, reloaded, source_dataset

    supernet = load_supernet(options.supernet)
    dataset = source_dataset(supernet, options.data)
    model = deployable_model(supernet, options.subnet, dataset)
    split = divide(reloaded(dataset, model.architecture.input_shape)).scoring
    streams = streams_of(split, photos_of(options.site, model) if options.site else None)

    def run(method):
        for each in streams.values():
            yield map(np.concatenate, zip(*(answers(model, method, stream) for stream in each), strict=True))

    source = [(logits, np.mean(logits.argmax(1) == labels)) for logits, labels in run(UNADAPTED)]

    def report(title):
        found = [tuple(pair) for pair in run(DEFAULT_METHOD)]
        gains = (
            100 * (np.mean(logits.argmax(1) == labels) - own)
            for (logits, labels), (_, own) in zip(found, source, strict=True)
        )
        untouched = 100 * np.isclose(found[0][0], source[0][0], atol=1e-4).all(1).mean()
        print(f"| {title} | {untouched:.0f} | {' | '.join(f'{gain:.1f}' for gain in gains)} |", flush=True)

    print(f"{model.architecture}\n\n| Change | Clean, untouched % | {' | '.join(streams)} |")
    print(f"|---|--:|{'--:|' * len(streams)}")
    report("None")
    library = ctypes.CDLL(_core.__file__)
    variables = {name: ctypes.c_float.in_dll(library, f"bf_rule_{name}") for name in SWITCHED_OFF}
    usual = {name: variable.value for name, variable in variables.items()}
    changes = {f"`{name}` {value:g}": [name] for name, value in SWITCHED_OFF.items()}
    for title, names in (changes | {"No caution at all": CAUTIOUS}).items():
        if options.only and not set(names) <= set(options.only):
            continue
        for name, variable in variables.items():
            variable.value = (SWITCHED_OFF if name in names else usual)[name]
        report(title)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--supernet", default="cifar10")
    parser.add_argument("--subnet", default="smallest")
    parser.add_argument("--data")
    parser.add_argument("--site")
    parser.add_argument("--only", nargs="+", choices=SWITCHED_OFF)
    options = parser.parse_args()
    if os.environ.get("PYTHONPATH") == str(COPY / "src"):
        return ablate(options)
    build_copy()
    return subprocess.call([sys.executable, *sys.argv], env=os.environ | {"PYTHONPATH": str(COPY / "src")})


if __name__ == "__main__":
    sys.exit(main())
