"""The `cachetop` command: finds the subcommand, and turns every failure into one line."""

import importlib
import os
import re
import sys
from itertools import pairwise

import click

from cachetop import __version__
from cachetop.app.output.lines import silence_output, warn
from cachetop.cycles import without_cycle_search
from cachetop.errors import CachetopError, internal_error

DEFAULT_COMMAND = "top"
_JOBS = {
    "Watch": ("top", "demo", "status", "guard", "tail"),
    "Find out what it costs, and why": ("report", "why", "context", "compare", "whatif", "export"),
    "Record a program": ("run", "proxy"),
    "Catch a miss before it ships": ("check", "diff", "lint"),
    "Look after the history": ("ingest", "doctor", "prune"),
}
COMMANDS = tuple(name for names in _JOBS.values() for name in names)
_USER_AND_PASSWORD = re.compile(r"(?<=://)\S*@|(?<=password=)[^&\s]+")
"""In a URL that was given where a path belongs, and that the message quotes."""
_GATES = ("check", "lint", "diff")
_TAKE_A_NAME = ("--db", "--model", "--service", "--session")


class _Commands(click.Group):
    """Imports a command only when it is called, and takes bare paths as the dashboard's."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        with without_cycle_search():
            command: click.Command = importlib.import_module(f"cachetop.app.commands.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for job, names in _JOBS.items():
            commands = ((name, self.get_command(ctx, name)) for name in names)
            with formatter.section(job):
                formatter.write_dl(
                    [(name.ljust(width), each.get_short_help_str(200)) for name, each in commands if each]
                )

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args or args[0] not in (*COMMANDS, "-h", "--help", "--version"):
            _refuse_misspelling(args)
            args = [DEFAULT_COMMAND, *args]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        """A reader that has seen enough, such as `head`, is no failure."""
        try:
            try:
                return super().invoke(ctx)
            finally:
                if sys.stdout:
                    sys.stdout.flush()
        except BrokenPipeError:
            silence_output()
            # A gate that could not print its verdict has not passed.
            sys.exit(1 if ctx.invoked_subcommand in _GATES else 0)


def _refuse_misspelling(args: list[str]) -> None:
    for before, word in pairwise(args):
        if word in COMMANDS and before not in _TAKE_A_NAME and not os.path.lexists(word):
            raise CachetopError(f"the command comes first: `cachetop {word} [OPTIONS] [PATH]...`")
    if args and args[0].isalpha() and not os.path.lexists(args[0]):
        from difflib import get_close_matches

        for command in get_close_matches(args[0], COMMANDS, n=1, cutoff=0.75):
            raise CachetopError(f"{args[0]} is no command and no file; did you mean `cachetop {command}`?")


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="cachetop")
def cachetop() -> None:
    """top for LLM prompt caches.

    With no command, `cachetop [PATH...]` opens the live dashboard on log files, folders or `-`, or with no
    path on this computer's agent logs and recorded programs.
    """


def main() -> None:
    try:
        cachetop(prog_name="cachetop")
    except (CachetopError, OSError) as error:
        _fail(str(error))
    except Exception as error:
        if os.environ.get("CACHETOP_DEBUG"):
            raise
        _fail(internal_error(error))


def _fail(message: str) -> None:
    warn(_USER_AND_PASSWORD.sub("", message))
    sys.exit(2)
