"""The forms of a report, which set `names` as code and escape the user's text."""

from seqtab.report.page import write_report
from seqtab.report.text import markdown
from seqtab.schemas.results.report import Report


def test_backticks_make_code_and_never_markup(tmp_path):
    summary = "For `came_back`, yes.\nFor `<b>`, no `"
    report = Report(title="t", summary=summary)
    write_report(report, tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "<p>For <code>came_back</code>, yes.</p>" in page
    assert "<p>For <code>&lt;b&gt;</code>, no `</p>" in page
    assert "For `came_back`, yes.\n\n" + r"For \`\<b\>\`, no \`" in markdown(report)
