"""Names each thing that passes a camera. The first frames must show the empty scene.

Usage: python count.py MODEL WIDTH HEIGHT < frames.rgb
"""

import sys

import numpy as np

from bitfleet import Runtime

EMPTY_FRAMES = 5

runtime = Runtime(sys.argv[1])
width, height = map(int, sys.argv[2:])
number = 0
while len(pixels := sys.stdin.buffer.read(height * width * 3)) == height * width * 3:
    frame = np.frombuffer(pixels, np.uint8).reshape(height, width, 3)
    if number < EMPTY_FRAMES:
        runtime.teach(frame, None)  # a label such as "mug" would teach a class, known or new
    runtime.step(frame)  # predicts, then adapts
    if visit := runtime.finished_visit:
        print(f"frames {visit.first} to {visit.last}: {visit.label}")
    number += 1
