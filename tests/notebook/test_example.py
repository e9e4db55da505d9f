"""The example notebook, executed in a real kernel, and what else `seqtab.run` does there."""

import html
import json
import os
import signal
import threading
from typing import NamedTuple

import nbformat
import psutil
import pytest
import yaml
from nbclient import NotebookClient
from support import ROOT, rebuilt, stages_in, trainers, wait_for, warm_python

TABLES = ("embeddings", "predictions", "segments")


class Kernel(NamedTuple):
    client: NotebookClient
    folder: object

    def execute(self, source):
        """Run one more cell, and return it."""
        cells = self.client.nb.cells
        cells.append(nbformat.v4.new_code_cell(source))
        return self.client.execute_cell(cells[-1], len(cells) - 1)

    def value(self, expression):
        return json.loads(printed(self.execute(f"import json; print(json.dumps({expression}))")))

    def cell(self, source):
        return next(cell for cell in self.client.nb.cells if source in cell.source)


def printed(cell):
    assert not [output.evalue for output in cell.outputs if output.output_type == "error"]
    return "".join(output.get("text", "") for output in cell.outputs)


@pytest.fixture(scope="module")
def kernel(server, tmp_path_factory):
    """A kernel that has executed the notebook."""
    folder = tmp_path_factory.mktemp("notebook")
    notebook = nbformat.read(ROOT / "examples/shop.ipynb", 4)
    client = NotebookClient(notebook, timeout=900, startup_timeout=300)
    homes = {name: str(folder / "jupyter") for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR")}
    environment = os.environ | homes | {"PREFECT_API_URL": server.url}
    del environment["WANDB_SILENT"]  # set by importing seqtab.tasks
    with client.setup_kernel(cwd=folder, env=environment):
        running, cells = Kernel(client, folder), list(notebook.cells)
        running.execute(f"import sys; sys.executable = {str(warm_python())!r}")
        for index, cell in enumerate(cells):
            client.execute_cell(cell, index)
        client.allow_errors = True
        yield running


def test_it_gives_a_ranked_list_segments_and_lookalikes(kernel):
    risks = kernel.value("at_risk['predicted_lapses'].to_list()")
    assert 1 > risks[0] > risks[-1] > 0
    # Each customer has a favourite aisle, and some have left.
    left = kernel.value("(last_day[at_risk['customer']] < 240).tolist()")
    assert sum(left[:20]) > 3 * sum(left[-20:])
    assert kernel.value("(favourite[audience['customer']] == 1).mean()") > 0.6
    assert kernel.value("[len(audience), len(sizes), result.bots]") == [50, 3, None]
    assert kernel.value("result.metrics['data']['events'] == len(orders)")


def test_progress_and_the_report_are_shown_inline(kernel):
    output = printed(kernel.cell("= seqtab.run("))
    assert stages_in(output)["pretrain seqtab"] == "Completed"
    assert "\x1b" not in output
    page = (kernel.folder / "runs/notebook/report.html").read_text()
    shown = kernel.cell("result.report").outputs[0].data["text/html"]
    assert html.escape(page) in shown
    assert ".frame." not in output + page


def test_the_command_gives_the_same_bytes_from_a_file(kernel, server):
    """The store is shared, and knows a stage by the bytes that it reads: so only ingest runs."""
    kernel.execute('orders.reverse().write_parquet("orders.parquet")')
    settings = kernel.value('project | {"events": project["events"] | {"path": "orders.parquet"}}')
    (project := kernel.folder / "files.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
    assert {stage.split()[0] for stage in rebuilt(server.run(project))} == {"ingest"}
    for table in TABLES:
        ours, theirs = (
            kernel.folder / f"runs/{name}/seqtab/{table}.parquet" for name in ("notebook", "files")
        )
        assert ours.read_bytes() == theirs.read_bytes()
        assert kernel.value(f"result.{table}.equals(pl.read_parquet({str(theirs)!r}))")


def test_the_model_reads_a_file_in_the_kernel(kernel):
    """DuckDB behaves differently when it finds itself in Jupyter."""
    kernel.execute('orders.write_csv("orders.csv")')
    assert kernel.value('result.model.embed("orders.csv").height == result.embeddings.height')


def test_equal_frames_are_cached_and_an_interrupt_leaves_no_process(kernel):
    process, started = psutil.Process(kernel.value("__import__('os').getpid()")), []

    def interrupt():
        """Wait for the process that trains, which the command starts in a session of its own."""
        try:
            wait_for(lambda: trainers(kernel.folder / ".seqtab"))
            started.extend(trainers(kernel.folder))  # the command too
        finally:
            process.send_signal(signal.SIGINT)

    (thread := threading.Thread(target=interrupt)).start()
    equal = 'project["events"] | {"path": orders.clone().with_columns(unused=1)}'
    endless = '{"size": "tiny", "steps": 10**6}'
    cell = kernel.execute(f'seqtab.run(project | {{"events": {equal}, "train": {endless}}})')
    thread.join()
    assert cell.outputs.pop().ename == "KeyboardInterrupt"
    assert rebuilt(printed(cell)) == {"views seqtab"}
    assert len(started) > 1
    assert not [each for each in started if each.is_running()]
    assert kernel.value("__import__('os').getenv('WANDB_SILENT')") is None
