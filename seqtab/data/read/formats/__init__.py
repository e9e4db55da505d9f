"""Each kind of file as a header and rows. No value is interpreted here."""
