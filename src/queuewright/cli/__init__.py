"""The `qw` command: arguments in, sentences out. Heavy libraries load only once a command runs."""

import sys
from collections.abc import Sequence

from cyclopts import CycloptsError

from queuewright.cli.commands import app
from queuewright.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        app(arguments, exit_on_error=False, print_error=False)
    except (InputError, CycloptsError) as error:
        from queuewright.cli.terminal import printable

        print(f"qw: {printable(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
