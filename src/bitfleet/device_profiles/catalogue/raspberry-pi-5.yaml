name: raspberry-pi-5
description: Raspberry Pi 5, 8 GB
kernels: neon
cpu: {model: Cortex-A76, cores: 4, clock: 2.4 GHz}
ram: 8 GiB
flash: 32 GB
bandwidth: 5.3 GB/s
budget: {latency: 16 ms, ram: 64 MiB, flash: 64 MiB}
rates: {binary: 147 GMAC/s, float: 5.8 GMAC/s}
int8: {dense: 34 GMAC/s}
ordinary: {pointwise: 13 GMAC/s}
power: {active: 11 W, idle: 2.7 W}
provenance:
  - figures: [cpu]
    origin: published
    source: raspberrypi/documentation, bcm2712.adoc.
  - figures: [ram, bandwidth]
    origin: published
    source: The unit, and the low end of its memcpy, in ThomasKaiser/sbc-bench, Results.md.
  - figures: [flash]
    origin: estimated
    source: A typical card or drive; the board takes others.
  - figures: [rates]
    origin: estimated
    source: >-
      The Raspberry Pi 4's estimates, scaled by the two boards' Linpack results, 30.2 and 11.9 GFLOPS
      (geerlingguy/top500-benchmark).
  - figures: [power.active]
    origin: published
    source: >-
      Wall power during Linpack on all cores, so a ceiling for inference (geerlingguy/top500-benchmark).
  - figures: [power.idle]
    origin: estimated
    source: Not checked against a source.
  - figures: [int8]
    origin: estimated
    source: >-
      14 MACs a cycle, which is about half of what a Cortex-A76 is assumed to reach with
      dot products. Not checked against a source.
  - figures: [ordinary]
    origin: estimated
    source: >-
      Set so that MobileNetV2 at 224 pixels takes ncnn's published 16.4 ms on one thread (Tencent/ncnn,
      benchmark/README.md), doubled, as ncnn computes in float16 there and ONNX Runtime in float32.
