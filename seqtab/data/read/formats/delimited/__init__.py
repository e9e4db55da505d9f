"""Reads tables that are written as lines of text, such as CSV and TSV, however they were saved."""

from seqtab.data.read.formats.delimited.table import Delimited

__all__ = ["Delimited"]
