"""The same as `ras evaluate`."""

import sys

from ras.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
