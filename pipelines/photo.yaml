# Any mosaic, to a finished photograph: denoised, with its highlights recovered, and sharpened.
version: 1
stages:
  - type: black_level
  - type: stuck_pixels
  # As shot. `stops: auto` lifts a dark frame.
  - type: exposure
  - type: denoise
  - type: lens_shading
  - type: white_balance
    clip: false
  - type: highlights
  - type: event_inpaint
    assume: none
  - type: demosaic
    model: bmtnet
  - type: color_correction
  - type: tone
    curve: standard
  - type: sharpen
  # A look: `file: look.cube`.
  - type: lut
