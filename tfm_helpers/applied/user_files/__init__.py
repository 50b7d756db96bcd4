"""Users' own files. docs/your-data.md says what is read, and how.

`opening` turns a path into text. `delimited`, `json_rows` or `workbook` makes a `Table` of strings,
`header` and `columns` find the text and the label in it, and `reading` collects the rows and
reports those that it leaves out. `pairs` reads pairs of texts, and `tagged` tagged tokens.
"""

from .pairs import read_pairs
from .reading import read_labelled, read_texts
from .tagged import read_tagged
from .writing import write_predictions

__all__ = ["read_labelled", "read_pairs", "read_tagged", "read_texts", "write_predictions"]
