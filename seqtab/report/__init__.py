"""The report: its content, plots and renderings."""
