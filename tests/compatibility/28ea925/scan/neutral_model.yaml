description: Fitted by srsflow. Sizes and times scale with 1 / mutation_rate, 
  which is assumed.
time_units: generations
generation_time: 1
metadata: {mutation_rate: 1e-08, recombination_rate: 6.62e-09}
demes:
- name: target
  epochs:
  - {end_time: 85700.0, start_size: 4750.0}
  - {end_time: 52690.0, start_size: 4750.0}
  - {end_time: 32390.0, start_size: 4750.0}
  - {end_time: 19920.0, start_size: 4752.0}
  - {end_time: 12240.0, start_size: 4769.0}
  - {end_time: 7528.0, start_size: 4837.0}
  - {end_time: 4628.0, start_size: 9590.0}
  - {end_time: 2846.0, start_size: 17790.0}
  - {end_time: 1749.0, start_size: 24350.0}
  - {end_time: 1076.0, start_size: 25590.0}
  - {end_time: 661.3, start_size: 24000.0}
  - {end_time: 406.5, start_size: 22400.0}
  - {end_time: 249.9, start_size: 21560.0}
  - {end_time: 153.7, start_size: 21300.0}
  - {end_time: 94.47, start_size: 21310.0}
  - {end_time: 58.08, start_size: 21410.0}
  - {end_time: 35.71, start_size: 21520.0}
  - {end_time: 0.0, start_size: 21610.0}
