name: esp32-s3
description: ESP32-S3 microcontroller, one core, internal RAM only
kernels: scalar
cpu: {model: Xtensa LX7, cores: 2, clock: 240 MHz}
ram: 512 KiB
flash: 4 MiB
flash_bandwidth: 16 MB/s
budget: {latency: 200 ms, ram: 192 KiB, flash: 1 MiB}
rates: {binary: 1.85 GMAC/s, float: 84.4 MMAC/s, backward: 57.9 MMAC/s}
costs:
  frame: 4451 ns
  input_value: 151 ns
  stem_value: 170 ns
  layer: 58390 ns
  packed_value: 35.08 ns
  output_value: 222.3 ns
  weight: 6.707 ns
  table_value: 8.596 ns
  narrow_mac: 0.0607 ns
  unpaired_mac: 0.1621 ns
  head_mac: 36.78 ns
  observed_value: 28.48 ns
  adapted_channel: 505.9 ns
  mapped_channel: 2573 ns
  backward_value: 374.5 ns
  backward_weight: 0 ns
  backward_idle_mac: 0 ns
  logit: 1587 ns
  trained_parameter: 1747 ns
  augmented_value: 592 ns
int8:
  dense: 48.5 MMAC/s
  stem_mac: 47.38 ns
  depthwise_mac: 42.91 ns
  depthwise_value: 0 ns
  output_value: 255.3 ns
  swish_value: 72.42 ns
  other_value: 141 ns
  weight: 7.448 ns
  layer: 64570 ns
  adapted_channel: 2204 ns
provenance:
  - figures: [cpu, ram, flash]
    origin: published
    source: Zephyr's ESP32-S3 board pages. Boards have 4 to 16 MB of flash.
  - figures: [rates, costs, int8]
    origin: estimated
    source: >-
      Instructions counted on an emulated Cortex-M7 (benchmarks/microcontroller_*rates.py), at an assumed 1.7
      cycles each: the Xtensa core issues one at a time, and has neither paired loads nor shifted operands.
      bitfleet does not use its vector extension.
  - figures: [flash_bandwidth]
    origin: estimated
    source: >-
      Assumes external flash read two bits at a time at 80 MHz, less a fifth for commands, and that no weight
      stays in the cache between tiles. Four bits at a time is twice as fast.
