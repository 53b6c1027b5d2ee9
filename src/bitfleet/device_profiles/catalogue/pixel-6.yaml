name: pixel-6
description: Google Pixel 6, on a big core
kernels: neon
cpu: {model: Cortex-X1, cores: 8, clock: 2.8 GHz}
ram: 8 GiB
flash: 128 GB
budget: {latency: 16 ms, ram: 64 MiB, flash: 16 MiB}
rates: {binary: 171 GMAC/s, float: 6.8 GMAC/s}
int8: {dense: 78 GMAC/s}
ordinary: {pointwise: 15 GMAC/s}
provenance:
  - figures: [cpu, ram, flash]
    origin: published
    source: LineageOS/lineage_wiki, oriole.yml.
  - figures: [rates]
    origin: estimated
    source: The Raspberry Pi 5's estimates, scaled by the clock. No usable timing on this phone was found.
  - figures: [int8]
    origin: estimated
    source: >-
      28 MACs a cycle, which is about half of what a Cortex-X1 is assumed to reach with
      dot products. Not checked against a source.
  - figures: [ordinary]
    origin: estimated
    source: >-
      The Raspberry Pi 5's rate, which rests on ncnn's published timing, scaled by the clock alone. No one-
      thread timing of this phone was found.
