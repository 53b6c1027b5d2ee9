# yaml-language-server: $schema=../schemas/fleet.schema.json
# CIFAR-10 under the 15 corruptions at severity 5, one after another, on four kinds of device.
# The images are downloaded once. To use a copy that you have, add `data: FOLDER` or pass --data FOLDER.
supernet: cifar10
search: {simulations: 100}

groups:
  - name: microcontrollers
    profile: stm32h747
    count: 4
    budget: {ram: 256 KiB}
    stream: {corruptions: all, frames: 7500, fps: 2}

  - name: small-boards
    profile: raspberry-pi-zero-2w
    count: 4
    budget: {latency: 5 ms}
    stream: {corruptions: all, frames: 7500, fps: 30, order: class-runs}
    faults: {speed_spread: 10%}

  - name: boards
    profile: raspberry-pi-5
    count: 2
    stream: {corruptions: all, frames: 7500, fps: 30}

  - name: phones
    profile: pixel-1
    count: 2
    budget: {latency: 2 ms}
    stream: {corruptions: all, drift: 5 min, frames: 7500, fps: 25}
    faults: {offline: 25%}
