"""Extract one audio feature vector per utterance."""

import sys

from stages.common import paths
from stages.common.extraction import write_features
from stages.common.params import get_param
from stages.common.runner import run_main


def main(name: str) -> None:
    write_features("audio", name, media_root=paths.resolve_project_path(get_param("corpus", "root")))


if __name__ == "__main__":
    run_main(main, *sys.argv[1:])
