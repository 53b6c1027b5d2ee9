name: stm32h747
description: STM32H747 microcontroller, Cortex-M7 core
kernels: scalar
cpu: {model: Cortex-M7, cores: 1, clock: 400 MHz}
ram: 1 MiB
flash: 2 MiB
flash_bandwidth: 400 MB/s
budget: {latency: 200 ms, ram: 256 KiB, flash: 1 MiB}
rates: {binary: 4.76 GMAC/s, float: 217 MMAC/s, backward: 149 MMAC/s}
costs:
  frame: 1728 ns
  input_value: 58.64 ns
  stem_value: 65.99 ns
  layer: 22670 ns
  packed_value: 13.62 ns
  output_value: 86.29 ns
  weight: 2.604 ns
  table_value: 3.337 ns
  narrow_mac: 0.0236 ns
  unpaired_mac: 0.0629 ns
  head_mac: 14.28 ns
  observed_value: 11.06 ns
  adapted_channel: 196.4 ns
  mapped_channel: 998.9 ns
  backward_value: 145.4 ns
  backward_weight: 0 ns
  backward_idle_mac: 0 ns
  logit: 616 ns
  trained_parameter: 678.4 ns
  augmented_value: 229.8 ns
int8:
  dense: 343 MMAC/s
  stem_mac: 8.525 ns
  depthwise_mac: 5.453 ns
  depthwise_value: 0 ns
  output_value: 83.83 ns
  swish_value: 25.55 ns
  other_value: 41.53 ns
  weight: 2.205 ns
  layer: 21710 ns
  adapted_channel: 1312 ns
power: {active: 180 mW}
provenance:
  - figures: [cpu, ram, flash]
    origin: published
    source: Zephyr's documentation of the STM32H747I-DISCO board.
  - figures: [rates, costs, int8]
    origin: estimated
    source: >-
      Instructions counted on an emulated Cortex-M7 (benchmarks/microcontroller_*rates.py), at an assumed 1.1
      cycles each. The core can issue two at once, but waits for loads and float comparisons. This assumes that
      the caches are on and that the arena is in internal RAM.
  - figures: [flash_bandwidth]
    origin: estimated
    source: Assumes 32 cycles for a cache line of 32 bytes, and that no weight stays in the cache between tiles.
  - figures: [power]
    origin: estimated
    source: The STM32H7A3's 125 mW at 280 MHz in MLPerf Tiny v1.2, scaled by the clock. The chip alone.
