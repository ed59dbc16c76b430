# The camera behind the 1920x1080 sample dumps of 10x-Engineers' Infinite-ISP, under the light of
# their ColorChecker capture. Made with `isp calibrate color`.
version: 2
size: 1920x1080
format: u16
bits: 12
cfa: BG/GR
junk_edges: {top: 2, right: 2}
color:
- gains: [1.5333, 1, 1.1551]
  matrix:
  - [1.8722, -0.6712, -0.201]
  - [-0.4211, 1.9951, -0.574]
  - [-0.0575, -0.8611, 1.9186]
