"""The daytime cycle's results as text."""

from consdb_pipelines.prompt_products.solar_system.changes import Agreement
from consdb_pipelines.prompt_products.solar_system.drop import RefusedDropError
from consdb_pipelines.prompt_products.solar_system.export import Export, Window
from consdb_pipelines.prompt_products.solar_system.updates import Update
from consdb_pipelines.wording import counted, one_line


def print_export(window: Window, result: Export) -> None:
    print(f"{result.path}: {counted(result.rows, 'unassociated source')} of {window.first} to {window.last}")
    for gap in result.incomplete_because:
        print(f"  incomplete: {gap}")


def print_refusal(refusal: RefusedDropError) -> None:
    print("The drop is refused, and nothing was changed:")
    for fault in refusal.faults:
        print(f"  {one_line(fault)}")


def print_update(update: Update, *, is_new: bool) -> None:
    print(f"Night {update.day_obs} {'is applied' if is_new else 'was already applied'}:")
    for name, summary in update.summaries().items():
        print(f"  {name}: {summary}")


def print_agreement(agreement: Agreement | None) -> None:
    if not agreement:
        print("The changes to DIA records are in the APDB, and replication will bring them to the PPDB.")
    elif agreement.differing:
        print(f"{agreement}. Run this again with --repair.")
        for example in agreement.examples:
            print(f"  {example}")
    else:
        print(f"{agreement}.")
