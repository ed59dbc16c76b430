version: 1
camera: Simulated sensor
size: 64x48
format: u16
bits: 14
cfa: ERGG/RRGG/GGEB/GGBB
black: 512
white: 16383
color:
- kelvin: 6504
  gains: [2.607, 1, 1.3664]
  matrix:
  - [1.7115, -0.7066, -0.0049]
  - [-0.1812, 1.6481, -0.4668]
  - [0.0066, -0.5023, 1.4957]
