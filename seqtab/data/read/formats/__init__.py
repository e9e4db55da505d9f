"""Presents each kind of file as a header and rows of cells. No value is interpreted here.

To add a format, write one module with a subclass of `raw.RawTable`, and add one entry to
`opening.FORMATS`. The subclass sets `file` and `header`, and implements `rows`. `workbook.py` is a
short example.
"""
