"""How well `recognised` tells a fixed camera's empty frames, before and after five are taught as nothing.

python benchmarks/empty_scenes.py VIDEOS MODEL...

VIDEOS holds road.mp4 and room.mp4, from intel-iot-devkit/sample-videos (Intel, CC BY 4.0), at 384 x 216.
"""

import sys
from pathlib import Path

import numpy as np

from bitfleet import Runtime
from bitfleet.data import FrameSource

# Model-labelled, from each frame's distance to the background.
EMPTY = {
    "road": [(0, 54), (113, 179), (241, 313), (348, 376)],
    "room": [(0, 57), (204, 225), (453, 501), (705, 744), (876, 918), (1209, 1233), (1368, 1392)],
}
TAUGHT = 5
DUSK = 0.3  # of the light is left at the last frame
SENSOR_NOISE = 2


def at_dusk(frames: np.ndarray) -> np.ndarray:
    light = np.linspace(1, DUSK, len(frames), dtype="f").reshape(-1, 1, 1, 1)
    noise = np.random.default_rng(0).standard_normal(frames.shape, "f") * SENSOR_NOISE
    return (frames * light + noise).clip(0, 255).astype(np.uint8)


def scored(runtime: Runtime, frames: np.ndarray, is_empty: np.ndarray) -> str:
    recognised = []

    def watched():
        for frame in frames[TAUGHT:]:
            yield frame
            recognised.append(runtime.recognised)

    visits = len(list(runtime.visits(watched())))
    right, is_empty = np.array(recognised) != is_empty[TAUGHT:], is_empty[TAUGHT:]
    return f"{100 * right[is_empty].mean():.0f} / {100 * right[~is_empty].mean():.0f} / {visits}"


def taught(model: str, frames: np.ndarray) -> Runtime:
    runtime = Runtime(model)
    for frame in frames[:TAUGHT]:
        runtime.teach(frame, None)
    return runtime


def main(videos: str, *models: str) -> None:
    print("| Model | Video | Untaught | Taught | Taught, at dusk |\n|---|---|--:|--:|--:|")
    for model in models:
        for name, ranges in EMPTY.items():
            plain = Runtime(model)
            source = FrameSource(Path(videos, f"{name}.mp4"), plain.input_shape, fit=plain.fit)
            frames = np.stack([frame.image for frame in source])
            is_empty = np.array(
                [any(first <= at <= last for first, last in ranges) for at in range(len(frames))]
            )
            cells = [
                scored(plain, frames, is_empty),
                scored(taught(model, frames), frames, is_empty),
                scored(taught(model, frames), at_dusk(frames), is_empty),
            ]
            print(f"| {plain.architecture} | `{name}.mp4` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
