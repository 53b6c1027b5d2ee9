name: jetson-orin-nano
description: NVIDIA Jetson Orin Nano 8 GB, CPU only
kernels: neon
cpu: {model: Cortex-A78AE, cores: 6, clock: 1.5 GHz}
ram: 8 GiB
flash: 64 GB
bandwidth: 6.73 GB/s
budget: {latency: 16 ms, ram: 64 MiB, flash: 64 MiB}
rates: {binary: 92 GMAC/s, float: 3.6 GMAC/s}
int8: {dense: 21 GMAC/s}
ordinary: {pointwise: 11 GMAC/s}
power: {active: 15 W}
provenance:
  - figures: [cpu, ram]
    origin: published
    source: A third party's specification page, brojogopalsapui.com.
  - figures: [flash]
    origin: estimated
    source: A typical card or drive; the board takes others.
  - figures: [bandwidth]
    origin: published
    source: memcpy in ThomasKaiser/sbc-bench, Results.md.
  - figures: [rates]
    origin: estimated
    source: The Raspberry Pi 5's estimates, scaled by the clock.
  - figures: [power]
    origin: estimated
    source: The 15 W power mode, GPU included, so a ceiling.
  - figures: [int8]
    origin: estimated
    source: >-
      14 MACs a cycle, which is about half of what a Cortex-A78 is assumed to reach with
      dot products. Not checked against a source.
  - figures: [ordinary]
    origin: estimated
    source: >-
      Set so that MobileNetV2 at 224 pixels takes ncnn's published 19.4 ms on one CPU thread (Tencent/ncnn,
      benchmark/README.md), doubled, as ncnn computes in float16 there and ONNX Runtime in float32.
