"""Writes practice photos for docs/tutorial.md, of clothes from Fashion-MNIST (Zalando Research, MIT licence).

photos/   four classes, upright on a white sheet: the training photos
site/     the same upside down on a brown belt, and a fifth class
lessons/  five more of each class on that belt
empty/    the belt alone
belt/     frames of a camera over the belt, while three things pass. belt.rgb has them as raw bytes.
"""

from pathlib import Path

import numpy as np
from PIL import Image

from bitfleet.data import load_dataset

SIDE = 96
TRAINED = {"shirt": 0, "trousers": 1, "sneaker": 7, "bag": 8}
AT_THE_SITE = TRAINED | {"dress": 3}
rng = np.random.default_rng(0)
clothes = load_dataset("fashion-mnist").held_out
unused = {name: iter(clothes.images[clothes.labels == label, ..., 0]) for name, label in AT_THE_SITE.items()}


def grainy(pixels):
    return Image.fromarray(np.uint8(np.clip(pixels + rng.normal(0, 3, (SIDE, SIDE, 3)), 0, 255)))


def belt():
    ribs = 6 * np.sin(np.arange(SIDE) / 1.5)
    return grainy(np.array([205, 190, 160]) + ribs[None, :, None])


def placed(name, backdrop, degrees, colours):
    item = Image.fromarray(next(unused[name])).resize((80, 80), Image.Resampling.BICUBIC)
    mask = item.rotate(degrees, Image.Resampling.BICUBIC)
    backdrop.paste(tuple(rng.integers(*colours, 3).tolist()), tuple(rng.integers(4, 13, 2).tolist()), mask)
    return backdrop


def in_the_studio(name):
    return placed(name, grainy(rng.uniform(225, 250)), rng.uniform(-8, 8), (0, 150))


def on_the_belt(name):
    return placed(name, belt(), rng.uniform(172, 188), (0, 110))


def save(folder, photos):
    Path(folder).mkdir(parents=True)
    for number, photo in enumerate(photos):
        photo.save(f"{folder}/{number:03}.png")


for name in TRAINED:
    save(f"photos/{name}", [in_the_studio(name) for _ in range(100)])
for name in AT_THE_SITE:
    save(f"lessons/{name}", [on_the_belt(name) for _ in range(5)])
    save(f"site/{name}", [on_the_belt(name) for _ in range(40)])
save("empty", [belt() for _ in range(5)])

frames = [belt() for _ in range(10)]
for name in ("sneaker", "dress", "bag"):
    visit = np.asarray(on_the_belt(name))
    frames += [grainy(visit) for _ in range(6)] + [belt() for _ in range(10)]
save("belt", frames)
np.stack(frames).tofile("belt.rgb")
