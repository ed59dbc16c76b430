# A file without a version is version 1.
stages:
  - type: black_level
  - type: white_balance
  - type: event_inpaint
    model: inpainter.onnx
  - type: demosaic
    model: demosaicer.onnx
    expect: quad
  - type: color_correction
  - type: tone
    curve: none
