"""The same as `ras train`."""

import sys

from ras.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
