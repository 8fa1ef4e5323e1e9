"""The program that the commands add themselves to."""

from importlib.metadata import version

from cyclopts import App, Parameter

app = App(
    name="qw",
    help="Why jobs wait on your cluster, and what a change would gain.",
    version=lambda: version("queuewright"),
    help_format="plaintext",
    result_action="return_none",
    suppress_keyboard_interrupt=False,
    default_parameter=Parameter(negative=()),
)
