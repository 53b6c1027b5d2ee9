"""Larq Compute Engine, timed inside the numpy 1 environment so that the pipe is not charged to it."""

import runpy
from itertools import cycle, islice

import numpy as np


def timed_larq(content, engine_file, timing_file, **options):
    engine = runpy.run_path(engine_file)["LarqEngine"](content, **options)
    seconds_per_call = runpy.run_path(timing_file)["seconds_per_call"]

    def answer(inputs):
        if "count" not in inputs:
            return engine(inputs)
        frames = [{"image": image[None]} for image in islice(cycle(inputs["images"]), int(inputs["count"]))]
        return {"seconds": np.array(seconds_per_call(engine, frames))}

    return answer


ENGINES = {"larq": timed_larq}
