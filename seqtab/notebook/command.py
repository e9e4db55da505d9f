"""The program that `seqtab.run` starts: the command line, with its errors in a file."""

import sys
from pathlib import Path

from seqtab.cli import main

if __name__ == "__main__":
    errors, *arguments = sys.argv[1:]
    sys.stderr = Path(errors).open("w", encoding="utf-8", buffering=1)  # noqa: SIM115
    sys.exit(main(arguments))
