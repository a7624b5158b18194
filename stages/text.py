"""Extract one text feature vector per utterance."""

import sys

from stages.common.extraction import write_features
from stages.common.runner import run_main
from stages.common.validation import validate_params


def main(name: str) -> None:
    validate_params()
    write_features("text", name)


if __name__ == "__main__":
    run_main(main, *sys.argv[1:])
