name: intel-n100
description: Intel N100 mini PC (LattePanda Mu), 8 GB
kernels: avx2
cpu: {model: Intel N100, cores: 4, clock: 3.4 GHz}
ram: 8 GiB
flash: 64 GB
bandwidth: 10.92 GB/s
budget: {latency: 16 ms, ram: 64 MiB, flash: 64 MiB}
rates: {binary: 190 GMAC/s, float: 12 GMAC/s}
int8: {dense: 54 GMAC/s}
ordinary: {pointwise: 6.7 GMAC/s}
power: {active: 25 W}
provenance:
  - figures: [cpu]
    origin: published
    source: A third party's specification page, notebookcheck.com.
  - figures: [ram, bandwidth]
    origin: published
    source: The unit and its memcpy in ThomasKaiser/sbc-bench, Results.md.
  - figures: [flash]
    origin: estimated
    source: A typical card or drive; the board takes others.
  - figures: [rates]
    origin: estimated
    source: >-
      Assumes about two fifths of bitfleet's rates on an AMD Zen 3 core. No timing of a network on this
      CPU was found.
  - figures: [power]
    origin: published
    source: >-
      Wall power during Linpack on all cores, so a ceiling for inference (geerlingguy/top500-benchmark).
  - figures: [int8]
    origin: estimated
    source: >-
      16 MACs a cycle, which is about half of what a Gracemont core is assumed to reach with
      dot products. Not checked against a source.
  - figures: [ordinary]
    origin: estimated
    source: >-
      Set so that MobileNetV2 at 224 pixels takes ncnn's published 63 ms on one thread of the older Celeron
      N5105 (Tencent/ncnn, benchmark/README.md). The N100 has AVX2 and should be faster.
