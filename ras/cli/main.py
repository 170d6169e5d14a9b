"""Dispatch to a command, and turn an `InputError` into a message and an exit code."""

import io
import sys
from collections.abc import Sequence
from importlib.metadata import version

from ras.cli.commands import COMMANDS
from ras.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    name, *overrides = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if overrides and f"{name} {overrides[0]}" in COMMANDS:
        name = f"{name} {overrides.pop(0)}"
    subcommands = [command for command in COMMANDS if command.startswith(f"{name} ")]
    if isinstance(sys.stdout, io.TextIOWrapper):  # a user's names may lie beyond the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if name in ("-h", "--help"):
            print(_format_usage(list(COMMANDS)))
        elif name == "--version":
            print(version("ras-sensing"))
        elif subcommands and set(overrides) <= {"-h", "--help"}:
            print(_format_usage(subcommands))
        elif name not in COMMANDS:
            requested_name = f"{name} {overrides[0]}" if subcommands else name
            raise InputError(
                f"there is no command {requested_name}; choose from {', '.join(subcommands or COMMANDS)}"
            )
        elif {"-h", "--help"} & set(overrides):
            print(COMMANDS[name].format_help(name))
        else:
            COMMANDS[name].run(overrides)
    except BrokenPipeError:  # the reader, such as `head`, closed the pipe
        return 141
    except (InputError, OSError) as error:
        _print_error(str(error), error)
        return 2
    except KeyboardInterrupt as interruption:
        _print_error("interrupted", interruption)
        return 130
    return 0


def _print_error(message: str, cause: BaseException) -> None:
    print(f"ras: {message}", *getattr(cause, "__notes__", ()), sep="\n", file=sys.stderr)


def _format_usage(names: list[str]) -> str:
    rows = "\n".join(f"  {name:<17}{COMMANDS[name].summary}" for name in names)
    return f"usage: ras COMMAND [key=value ...]\n\n{rows}\n\n`ras COMMAND --help` lists a command's settings."
