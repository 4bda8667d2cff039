"""The command reference, from `--help`. Run as a module, it rewrites docs/commands.md."""

from pathlib import Path

import click

from retrieval.cli import main


def command_reference():
    root = click.Context(main, info_name="skyseek", terminal_width=100, **main.context_settings)
    commands = {name: main.get_command(root, name) for name in main.list_commands(root)}
    helps = {"skyseek": root.get_help()}
    helps |= {name: click.Context(command, root, name).get_help() for name, command in commands.items()}
    return "".join(f"\n## {name}\n\n```text\n{text}\n```\n" for name, text in helps.items())


if __name__ == "__main__":
    page = Path(__file__).parents[1] / "docs/commands.md"
    page.write_text("# Commands\n\nEach command's `--help`.\n" + command_reference())
