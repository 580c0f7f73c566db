"""`python -m slowcall` is the `slowcall` command that was installed with this package, whatever PATH has."""

import importlib.metadata
import os
import signal
import sys


def find_command() -> str | None:
    try:
        files = importlib.metadata.files("slowcall") or []
    except importlib.metadata.PackageNotFoundError:
        return None
    paths = (os.path.normpath(file.locate()) for file in files if file.name == "slowcall")
    return next(filter(os.path.isfile, paths), None)


def main() -> None:
    command = find_command()
    if command is None:
        sys.exit(
            "slowcall: this installation has only the library. The command comes with `pip install` from the "
            "repository, on Linux with glibc, for x86-64 or aarch64."
        )
    # Python ignores these, and the profiled program would inherit that.
    for number in [signal.SIGPIPE, signal.SIGXFSZ]:
        signal.signal(number, signal.SIG_DFL)
    os.execv(command, [command, *sys.argv[1:]])


if __name__ == "__main__":
    main()
