# Any mosaic, binned to half its width and height, for a viewfinder.
version: 1
stages:
  - type: black_level
  - type: lens_shading
  - type: binning
  - type: white_balance
  - type: lens_warp
  - type: color_correction
  - type: crop
  - type: resize
  - type: tone
    curve: standard
