# Raw data that is already RGB, to a finished picture.
version: 1
stages:
  - type: black_level
  - type: lens_shading
  - type: white_balance
  - type: color_correction
  - type: tone
    curve: standard
