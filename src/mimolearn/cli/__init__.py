"""The ``mimolearn`` command."""

import importlib
import re
import sys
from collections.abc import Sequence
from typing import Any

import click

from ..errors import InputError

COMMANDS = ("ser", "detect", "locate", "reproduce")


class _LazyGroup(click.Group):
    """Imports a command's module only when it runs, since each needs different heavy libraries."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(importlib.import_module(f"{__name__}.{cmd_name}"), cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            command = self.get_command(ctx, ctx.invoked_subcommand or "")
            raise InputError(with_flags(str(error), command or self)) from error


def with_flags(text: str, command: click.Command) -> str:
    """The library names an argument in backticks; a command's user knows it by its flag."""
    flags = {each.name: each.opts[0] for each in command.params}
    return re.sub(r"`(\w+)`", lambda name: flags.get(name[1], name[0]), text)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mimolearn")
def mimolearn() -> None:
    """Detect symbols and locate users with massive MIMO built from cheap hardware."""


def main(args: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status: 2, after one line, for a user's mistake."""
    try:
        return mimolearn.main(args, prog_name="mimolearn", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        return 0
    except click.Abort:
        click.echo("mimolearn: interrupted", err=True)
        return 130
    except click.ClickException as error:
        cause = error.format_message()
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except (InputError, MemoryError) as error:
        cause = str(error)
    print("mimolearn: error:", *cause.split(), file=sys.stderr)
    return 2
