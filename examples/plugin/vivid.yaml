version: 1
stages:
  - type: black_level
  - type: white_balance
  - type: event_inpaint
  - type: demosaic
  - type: color_correction
  - type: saturation
    amount: 1.3
  - type: tone
