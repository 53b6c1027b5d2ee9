name: esp32-s3
description: ESP32-S3 microcontroller, one core, internal RAM only
kernels: scalar
cpu: {model: Xtensa LX7, cores: 2, clock: 240 MHz}
ram: 512 KiB
flash: 4 MiB
budget: {latency: 200 ms, ram: 192 KiB, flash: 1 MiB}
rates: {binary: 0.38 GMAC/s, float: 48 MMAC/s}
provenance:
  - figures: [cpu, ram, flash]
    origin: published
    source: Zephyr's ESP32-S3 board pages. Boards have 4 to 16 MB of flash.
  - figures: [rates]
    origin: estimated
    source: >-
      Assumes 20 cycles for a word of 32 binary MACs and 5 for a float MAC, without the vector extension,
      which bitfleet does not use. No time of a binary network on this chip was found.
