"""`consdb-pipelines status`"""

import gc
import json
import os
import sys
from typing import Annotated

import typer

from consdb_pipelines.cli.exits import Exit, print_error
from consdb_pipelines.errors import CannotRunError
from consdb_pipelines.overview.standing import Standing

_COLOURS = {"ok": "green", "needs attention": "red", "unreachable": "red"}


def status(
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    timeout: Annotated[
        float, typer.Option(min=2, max=600, metavar="SECONDS", help="How long to wait for the servers.")
    ] = 3.5,
) -> None:
    """Show what is configured, reachable, behind or failing, and what to do about it. Only reads.

    Exits 3 if anything needs attention, and 1 if nothing is configured.
    """
    from consdb_pipelines.overview.survey import Surveyor

    # Collecting garbage would take a third of the time spent importing, in a process about to end.
    gc.disable()
    standings = Surveyor().survey(timeout)
    needs_attention = any(standing.needs_attention for standing in standings)
    if as_json:
        domains = {standing.name: _as_json(standing) for standing in standings}
        print(json.dumps({"needs_attention": needs_attention, "domains": domains}, indent=2))
    else:
        typer.echo("\n\n".join("\n".join(_lines(standing)) for standing in standings))
    outcome = Exit.BAD_DATA if needs_attention else Exit.DONE
    if not any(standing.configured for standing in standings):
        print_error(CannotRunError("nothing is configured: set the variables of at least one domain"))
        outcome = Exit.COULD_NOT_RUN
    sys.stdout.flush()
    # An ordinary exit would wait for the Cassandra driver, which may still be waiting for its server.
    os._exit(outcome)


def _as_json(standing: Standing) -> dict[str, object]:
    plain = ("configured", "reachable", "needs_attention", "error", "lag_seconds", "backlog", "rejected")
    return {
        **{name: getattr(standing, name) for name in plain},
        "last_success": standing.last_success and standing.last_success.isoformat(timespec="seconds"),
        "findings": [
            {"subject": finding.subject, "text": finding.text, "remedy": finding.remedy}
            for finding in standing.findings
        ],
    }


def _lines(standing: Standing) -> list[str]:
    verdict = typer.style(standing.verdict, fg=_COLOURS.get(standing.verdict))
    heading = f"{typer.style(standing.title, bold=True)}: {verdict}"
    if not standing.configured:
        return [f"{heading} (set {standing.to_configure})"]
    lines = [heading]
    if standing.error:
        lines.append(_row("error", standing.error, is_marked=True))
    if last_success := standing.last_success_text:
        lines.append(_row("last success", last_success))
    for finding in standing.findings:
        lines.append(_row(finding.subject, finding.text, is_marked=bool(finding.remedy)))
        if finding.remedy:
            lines.append(_row("", f"-> {finding.remedy}"))
    return lines


def _row(subject: str, text: str, *, is_marked: bool = False) -> str:
    return f"{typer.style('!', fg='red', bold=True) if is_marked else ' '} {subject:<17} {text}"
