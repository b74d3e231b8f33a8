"""Small files to attach."""

import io
from dataclasses import dataclass

from PIL import Image


def picture(format="PNG", size=(40, 30), **options):
    saved = io.BytesIO()
    Image.new("RGB", size, "teal").save(saved, format, **options)
    return saved.getvalue()


@dataclass
class Drawn:
    """A page for `pdf` that has these drawing operators under its text."""

    operators: str
    text: str = ""


def scan(text="", width=9000, height=800):
    """A page for `pdf` with an image, which by default covers it."""
    return Drawn(f"q {width} 0 0 {height} 0 0 cm BI /W 2/H 1/CS/G/BPC 8 ID az EI Q", text)


def pdf(*pages):
    """Each page is one line of Latin text, or a `Drawn`."""
    font = "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>"
    kids = " ".join(f"{3 + 2 * at} 0 R" for at in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    for page in pages:
        drawn = page if isinstance(page, Drawn) else Drawn("", page)
        drawing = f"{drawn.operators} BT /F 9 Tf 20 700 Td ({drawn.text}) Tj ET".lstrip()
        objects += [
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 9000 800]/Resources<</Font<</F {font}>>>>"
            f"/Contents {len(objects) + 2} 0 R>>",
            f"<</Length {len(drawing)}>>\nstream\n{drawing}\nendstream",
        ]
    body = "".join(f"{number} 0 obj\n{one}\nendobj\n" for number, one in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF".encode()
