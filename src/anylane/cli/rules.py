"""`anylane rules`."""

from __future__ import annotations

from typing import Any

import click

from anylane.api.files import file_label, read_file
from anylane.cli.printing import printable

_list_argument = click.argument("path", metavar="LIST")
_state_option = click.option("--state", metavar="STATE.json", help="A JSON object with a number for each field.")


@click.group("rules")
def rules_command() -> None:
    """Check or explain a priority rule list.

    LIST is SimulationCraft text or wowlab JSON.

    \b
    Examples:
      anylane rules lint fury.simc
      anylane rules explain fury.simc --state state.json
    """


@rules_command.command("lint")
@_list_argument
@_state_option
def lint_command(path: str, state: str | None) -> None:
    """List what is wrong or doubtful. The exit status is 1 if there is more than notes.

    \b
    Examples:
      anylane rules lint fury.simc
      anylane rules lint healer.json --state state.json    # and check that the state has every field
    """
    from anylane.api.rules import lint_rules, load_rules

    problems = lint_rules(path)
    _print("\n".join(map(str, problems)) or f"{file_label(path)}: no problems")
    if state is not None:
        load_rules(path).decide(_read_state(state))
    if any(problem.severity != "note" for problem in problems):
        raise click.exceptions.Exit(1)


@rules_command.command("explain")
@_list_argument
@_state_option
@click.option("--now", type=float, help="The time in seconds. By default the state's 'now', or else 0.")
def explain_command(path: str, state: str | None, now: float | None) -> None:
    """Decide for one state, and show what became of each rule.

    \b
    Examples:
      anylane rules explain fury.simc --state state.json --now 12.5
    """
    from anylane.api.rules import load_rules

    rules, fields = load_rules(path), {} if state is None else _read_state(state)
    _print(str(rules.explain(fields, fields.get("now", 0.0) if now is None else now)))


def _read_state(path: str) -> dict[str, Any]:
    from anylane.frontends.rules import json_text
    from anylane.frontends.rules.document import Document

    state = json_text.parse(Document.decode(file_label(path), read_file(path)))
    for key, value in state.items():
        if value != value:
            raise state.error(f"{key!r} is NaN, which JSON does not have; give it a number or a truth value")
    return state


def _print(text: str) -> None:
    click.echo("\n".join(map(printable, text.split("\n"))))
