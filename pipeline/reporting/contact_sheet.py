"""An HTML page of each utterance's face crops and text, for visual inspection of face selection."""

import base64

import cv2
import numpy as np
import pandas as pd

from pipeline.formats.crops import Crops
from pipeline.formats.jpeg import decode_crops
from pipeline.reporting.rendering import render_template

MAX_THUMBNAIL_COUNT = 6  # per utterance
THUMBNAIL_SIZE = 80  # pixels


def encode_thumbnails(crops: np.ndarray) -> str:
    """Return a row of evenly spaced `crops`, RGB `[count, height, width, 3]`, as a base64 JPEG."""
    indices = np.linspace(0, len(crops) - 1, min(MAX_THUMBNAIL_COUNT, len(crops))).round().astype(int)
    size = (THUMBNAIL_SIZE, THUMBNAIL_SIZE)
    image = np.hstack([cv2.resize(crop, size, interpolation=cv2.INTER_AREA) for crop in crops[indices]])
    return base64.b64encode(cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].data).decode()


def render_contact_sheet(title: str, utterances: pd.DataFrame, crops: Crops) -> str:
    """Return the HTML that shows each row of `utterances` with its crops, or the reason it has none."""
    rows = {row["id"]: row for row in utterances[["id", "speaker", "text"]].to_dict("records")}
    for utterance_id, jpegs_or_reason in crops:
        if utterance_id in rows:
            rows[utterance_id] |= (
                {"reason": jpegs_or_reason}
                if isinstance(jpegs_or_reason, str)
                else {"jpeg": encode_thumbnails(decode_crops(jpegs_or_reason))}
            )
    return render_template("contact_sheet.html", title=title, rows=rows.values())
