version: 1
stages:
  - type: black_level
  - type: lens_shading
  - type: binning
  - type: white_balance
  - type: color_correction
  - type: tone
    name: finish
    curve: standard
    exposure: 0.25
