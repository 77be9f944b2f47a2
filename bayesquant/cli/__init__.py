"""The command line: files and options in, calls to the Python interface, tables out."""

from collections.abc import Sequence

from bayesquant.cli.app import app
from bayesquant.cli.console import plain_messages

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the `bayesquant` command, and exit with its status."""
    with plain_messages():
        app(arguments, prog_name="bayesquant")
