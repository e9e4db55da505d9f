"""Before a run: writing a project file for some files, and checking one."""
