"""Users' own files. docs/your-data.md says what is read, and how.

Reading has three steps. `formats` turns a file into a `Table` of strings, with the help of
`decoding`, `delimited`, `json_rows` and `workbook`. `header` and `columns` find the text and the
label in it. `reading` collects the rows, and reports those that it leaves out.
"""

from .reading import read_labelled, read_texts
from .tagged import read_tagged
from .writing import write_predictions

__all__ = ["read_labelled", "read_tagged", "read_texts", "write_predictions"]
