"""python examples/batch_a_shoot.py SHOOT OUT: develops a folder to Display P3 JPEGs."""

import logging
import sys

import isp_sdk

logging.basicConfig(format="%(message)s")  # names each file that fails

shoot, out = sys.argv[1:]
summary = isp_sdk.run_batch(
    shoot,
    out,
    overrides={"color_correction.space": "display-p3"},
    to="jpg",
    progress=lambda fraction: print(f"{fraction:.0%}"),
)
print(f"{summary.done} done, {summary.up_to_date} up to date, {summary.failed} failed")
sys.exit(1 if summary.failed else 0)
