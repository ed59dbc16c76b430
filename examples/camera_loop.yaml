# The sensor that camera_loop.py simulates, at an analogue gain of 1.
version: 2
size: 600x400
format: raw10
stride: 768
cfa: RRGG/REGG/GGBB/GGBE
black: 64
shot_noise: 0.00013
read_noise: 0.0004
color:
- kelvin: 6504
  gains: [2.607, 1, 1.3664]
  matrix:
  - [1.7115, -0.7066, -0.0049]
  - [-0.1812, 1.6481, -0.4668]
  - [0.0066, -0.5023, 1.4957]
