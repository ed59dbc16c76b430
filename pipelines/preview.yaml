# Any mosaic, binned to half its width and height, for a viewfinder.
version: 1
stages:
  - type: black_level
  - type: lens_shading
  - type: binning
  - type: white_balance
  - type: color_correction
  - type: tone
    curve: standard
