"""The `qw` command: arguments in, sentences out. Heavy libraries load only once a command runs."""

import io
import os
import sys
from collections.abc import Sequence

from cyclopts import CycloptsError

from queuewright.cli.commands import app
from queuewright.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a locale may lack our minus sign
    try:
        app(arguments, exit_on_error=False, print_error=False)
    except (InputError, CycloptsError) as error:
        from queuewright.cli.terminal import printable

        print(f"qw: {printable(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as after `| head`; Python would otherwise complain again on exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 0
