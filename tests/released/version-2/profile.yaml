version: 1
name: profile
kernels: avx2
cpu:
  model: AMD EPYC
  cores: 2
  features: [fma, popcnt, avx2]
ram: 25273536512 B
flash: 71036370944 B
bandwidth: 2.47253 GB/s
rates:
  binary: 934.31 GMAC/s
  float: 34.4264 GMAC/s
  backward: 3.43684 TMAC/s
costs:
  frame: 297.616 ns
  input_value: 0.219339 ns
  stem_value: 0.370197 ns
  layer: 0 ns
  packed_value: 0.00412286 ns
  output_value: 0.418726 ns
  weight: 0.0128249 ns
  narrow_mac: 0.0014083 ns
  unpaired_mac: 0.00235975 ns
  head_mac: 0.172725 ns
  observed_value: 0.000122279 ns
  adapted_channel: 6.15309 ns
  mapped_channel: 12.3311 ns
  backward_value: 3.74149 ns
  backward_weight: 0.285458 ns
  backward_idle_mac: 0 ns
  logit: 8.35102 ns
  trained_parameter: 7.99866 ns
  augmented_value: 10.3346 ns
ordinary:
  pointwise: 36.5124 GMAC/s
  window_mac: 0.029026 ns
  edge_mac: 0.0147819 ns
  depthwise_mac: 0.0908995 ns
  depthwise_edge_mac: 0.108719 ns
  stem_mac: 0.00840506 ns
  padding_mac: 0.0104201 ns
  layer: 4.24177 us
  weight: 0.294556 ns
  input_value: 1.53218 ns
  output_value: 0.224758 ns
  pooled_value: 0.284159 ns
  other_value: 0.218383 ns
  adapted_frame: 775.179 us
  adapted_value: 2.06759 ns
  adapted_channel: 33.1623 ns
measurement:
  date: '2026-12-31'
  spread: 6.8%
  checked_subnets: 62
  within_10_percent: 46.8%
  median_error: 10.4%
  worst_error: 24.7%
provenance:
- figures: [rates, costs, bandwidth]
  origin: measured
  source: Timed by bitfleet profile on the device itself.
- figures: [ram]
  origin: measured
  source: The device reported it.
- figures: [flash]
  origin: measured
  source: The device reported it.
- figures: [cpu]
  origin: measured
  source: The device reported it.
- figures: [ordinary]
  origin: measured
  source: Timed by bitfleet profile in ONNX Runtime; 2 of 4 timings of 2 other networks were predicted
    within 15% (median error 10.1%, worst 16.5%).
