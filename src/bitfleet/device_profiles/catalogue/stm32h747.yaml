name: stm32h747
description: STM32H747 microcontroller, Cortex-M7 core
kernels: scalar
cpu: {model: Cortex-M7, cores: 1, clock: 400 MHz}
ram: 1 MiB
flash: 2 MiB
budget: {latency: 200 ms, ram: 256 KiB, flash: 1 MiB}
rates: {binary: 0.8 GMAC/s, float: 130 MMAC/s}
power: {active: 180 mW}
provenance:
  - figures: [cpu, ram, flash]
    origin: published
    source: Zephyr's documentation of the STM32H747I-DISCO board.
  - figures: [rates]
    origin: estimated
    source: >-
      Assumes 16 cycles for a word of 32 binary MACs, as the core has no popcount, and 3 for a float MAC.
      For scale, ST's int8 ResNet-8 reaches about 1.1 MACs a cycle (STMicroelectronics/stm32ai-modelzoo).
      No time of a fully binary network on this chip was found.
  - figures: [power]
    origin: estimated
    source: The STM32H7A3's 125 mW at 280 MHz in MLPerf Tiny v1.2, scaled by the clock. The chip alone.
