"""Reads two lines of print with RapidOCR."""

import sys

import numpy as np
from PIL import Image, ImageDraw
from rapidocr import RapidOCR

page = Image.new("RGB", (640, 200), "white")
ImageDraw.Draw(page).text((20, 30), "Steam engines\nInvoice 20481", "black", font_size=48)
found = RapidOCR()(np.asarray(page))
assert found.txts == ("Steam engines", "Invoice 20481")
np.savez(sys.argv[1], boxes=found.boxes, scores=found.scores)
