"""Writes the model that `bitfleet live` uses by default: a pretrained body in int8, and no real class.

Usage: python scripts/make_starter_model.py PHOTOS...

The photos teach it no class. They set the grids of its tensors, and show what features and channels are
usual. The committed file had TrashNet's and the Grocery Store Dataset's training photos.
"""

import sys
from dataclasses import replace

import numpy as np

from bitfleet.data import list_images, load_image
from bitfleet.families.pretrained import network_at
from bitfleet.live import STARTER
from bitfleet.method_reference.feature_space import FeatureSpace
from bitfleet.model_files import save_model
from bitfleet.quantising import quantise
from bitfleet.runtime.ordinary_calibration import calibrated_model
from bitfleet.training.heads import slimmed, with_classes
from bitfleet.training.pretrained import PretrainedNet

SIDE = 160
FIT = "crop"  # an object keeps its shape however the phone is held
PHOTOS_FROM_A_FOLDER = 300
# A head of zeros has no lead of its own. These are the logit that a taught object gets, and the lead below
# which a frame is not recognised: benchmarks/starter.py shows what the second passes and rejects.
LEAD, LEAST_LEAD = 6.0, 1.1
CREDIT = (
    "Its network is MobileNetV4-small, by Qin and others, with the weights that Ross Wightman trained for "
    "timm, under the Apache-2.0 licence."
)


def main(folders: list[str]) -> None:
    rng = np.random.default_rng(0)
    paths = [path for each in folders for path in rng.permutation(list_images(each))[:PHOTOS_FROM_A_FOLDER]]
    images = np.stack([load_image(path, (SIDE, SIDE, 3), fit=FIT) for path in paths])
    pretrained = network_at(PretrainedNet("mobilenetv4").exported((SIDE,)), SIDE)
    network = quantise(with_classes(slimmed(pretrained), 1, kept=0), images)
    model = calibrated_model("mobilenetv4-slim", network, ["something else"], images, [0] * len(images))
    space = FeatureSpace.decode(model.lessons, model.network.shapes[-2][2])
    model = replace(
        model,
        fit=FIT,
        tables=replace(model.tables, recogniser=replace(model.tables.recogniser, least_lead=LEAST_LEAD)),
        lessons=replace(space, lead=LEAD).encode(),
        metadata={"placeholders": 1, "credit": CREDIT},
    )
    save_model(model, STARTER)


if __name__ == "__main__":
    main(sys.argv[1:])
