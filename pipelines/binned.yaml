# Quad Bayer, with or without event pixels, binned to half its width and height: for video and the dark.
version: 1
stages:
  - type: black_level
  - type: stuck_pixels
  - type: sensor_flaws
  - type: lens_shading
  - type: quad_binning
  - type: white_balance
  - type: demosaic
    model: bmtnet
    denoise: 1
  - type: lens_warp
  - type: color_correction
  - type: crop
  - type: resize
  - type: tone
    curve: standard
