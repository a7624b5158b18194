"""Reject an unsupported Python. With `-r`, pip would build every pin before it reads requires-python."""

import sys

from setuptools import setup

if sys.version_info[:2] != (3, 14):
    sys.exit(
        f"error: erc-pipeline requires Python 3.14, and this is {sys.version.split()[0]}. "
        "h5py has no wheel for later versions. Run `make install`, or `uv venv --python 3.14`."
    )

setup()
