"""Write docs/troubleshooting.md from the table in tfm_helpers/course/faults.py."""

from pathlib import Path

from tfm_helpers.training.diagnosis.faults import troubleshooting_table

PAGE = Path(__file__).resolve().parents[1] / "docs" / "troubleshooting.md"
TEMPLATE = """# Troubleshooting

<!-- `python run.py refresh` writes this page from tfm_helpers/course/faults.py. Edit that. -->

Work in this order, which puts the cheapest tests first:

1. Decode one batch and read it. `diagnose_data` checks all the rows.
2. Compare the first loss with ln(classes).
3. Overfit one batch. `diagnose` does that, and tests the model for leaks.
4. Find the learning rate with a range test.
5. Train, and compare the training loss with the validation loss. `diagnose_history` reads them.

[Chapter 09](../notebooks/09_troubleshooting.ipynb) shows these faults happening, and
[diagnosis.md](diagnosis.md) describes the three functions.

{table}
"""


def troubleshooting_page() -> str:
    return TEMPLATE.format(table=troubleshooting_table())


def write_troubleshooting_page(path: Path = PAGE) -> None:
    path.write_text(troubleshooting_page(), encoding="utf-8", newline="\n")


if __name__ == "__main__":
    write_troubleshooting_page()
