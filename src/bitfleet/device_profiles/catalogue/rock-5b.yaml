name: rock-5b
description: Radxa Rock 5B (RK3588), 16 GB, on a big core
kernels: neon
cpu: {model: Cortex-A76, cores: 8, clock: 2.4 GHz}
ram: 16 GiB
flash: 32 GB
bandwidth: 10.83 GB/s
budget: {latency: 16 ms, ram: 64 MiB, flash: 64 MiB}
rates: {binary: 147 GMAC/s, float: 5.8 GMAC/s}
int8: {dense: 34 GMAC/s}
ordinary: {pointwise: 7.6 GMAC/s}
power: {active: 12 W}
provenance:
  - figures: [cpu, ram, bandwidth]
    origin: published
    source: The unit and its memcpy in ThomasKaiser/sbc-bench, Results.md.
  - figures: [flash]
    origin: estimated
    source: A typical card or drive; the board takes others.
  - figures: [rates]
    origin: estimated
    source: >-
      The Raspberry Pi 5's estimates: the same core at the same clock.
  - figures: [power]
    origin: published
    source: >-
      Wall power during Linpack on all cores, so a ceiling for inference (geerlingguy/top500-benchmark).
  - figures: [int8]
    origin: estimated
    source: >-
      14 MACs a cycle, which is about half of what a Cortex-A76 is assumed to reach with
      dot products. Not checked against a source.
  - figures: [ordinary]
    origin: estimated
    source: >-
      Set so that MobileNetV2 at 224 pixels takes ncnn's published 27.3 ms on one big core of an RK3588
      (Tencent/ncnn, benchmark/README.md), doubled, as ncnn computes in float16 there and ONNX Runtime in
      float32.
