"""Prefect's command line, with the garbage collector set for a quicker start."""

import runpy

from seqtab.interpreter import collect_garbage_less_often

if __name__ == "__main__":
    collect_garbage_less_often()
    runpy.run_module("prefect", run_name="__main__", alter_sys=True)
