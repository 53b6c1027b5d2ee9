import numpy as np

from bitfleet import Runtime
from bitfleet.live import STARTER


def test_the_bundled_model_knows_nothing_until_it_is_taught(fashion):
    runtime, labels = Runtime(STARTER), ("Trouser", "Sneaker", "Bag")
    photos = [
        fashion.held_out.images[fashion.held_out.labels == fashion.labels.index(each)] for each in labels
    ]
    runtime.step(photos[0][0])
    assert runtime.model.int8 and len(runtime.labels) == 1 and not runtime.recognised
    for label, images in zip(labels, photos, strict=True):
        for image in images[:5]:
            runtime.teach(image, label)
    right = [
        runtime.labels[runtime.step(images[number]).argmax()] == label and runtime.recognised
        for number in range(5, 15)
        for label, images in zip(labels, photos, strict=True)
    ]
    assert np.mean(right) >= 0.85
