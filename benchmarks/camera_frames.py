"""A binary model's accuracy on camera frames that the C library converts, against `load_image`.

    python benchmarks/camera_frames.py MODEL.bfm FOLDER

FOLDER has a subfolder of photos for each of the model's labels. Each is given at its own size.
"""

import runpy
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from bitfleet.data import list_images, load_image
from bitfleet.method_reference import UNADAPTED
from bitfleet.runtime import Runtime

CAMERA = Path(__file__).parent.parent / "tests" / "runtime" / "camera.py"


def main() -> None:
    runtime, paths = Runtime(sys.argv[1], UNADAPTED), list_images(sys.argv[2])
    frame_class, shape = runpy.run_path(str(CAMERA))["Frame"], runtime.input_shape
    labels = np.array([runtime.labels.index(path.parent.name) for path in paths])
    photos = [np.asarray(Image.open(path).convert("RGB")) for path in paths]
    loaded = np.stack([load_image(path, shape) for path in paths])
    right_when_loaded = runtime.predict(loaded).argmax(1) == labels

    def row(name: str, images: np.ndarray) -> None:
        right = runtime.predict(images).argmax(1) == labels
        change = 100 * (right.astype(int) - right_when_loaded)
        margin = change.std() / len(change) ** 0.5
        levels = np.abs(images - loaded.astype(int)).mean()
        print(f"| {name} | {right.mean():.1%} | {change.mean():+.1f} ± {margin:.1f} | {levels:.3f} |")

    print(f"{runtime.architecture}, {len(paths)} photos\n")
    print("| Frames | Accuracy | Change ± standard error | Mean pixel difference |\n|---|--:|--:|--:|")
    row("`load_image`", loaded)
    for format in ("RGB888", "RGB565", "YUYV", "NV21"):
        frames = (frame_class(photo, format, number % 4) for number, photo in enumerate(photos))
        row(format, np.stack([frame.convert(shape)[1] for frame in frames]))


if __name__ == "__main__":
    main()
