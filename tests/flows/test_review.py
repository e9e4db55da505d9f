"""The review page, in Chromium, between two real runs."""

import html
import json
import os
import shutil
from contextlib import contextmanager

import httpx
import polars as pl
import pytest
from support import QUICK, command_of, rebuilt, wait_for

from seqtab.cli import main
from seqtab.demo import write_ads_project
from seqtab.tasks.launch.processes import child_process
from seqtab.tasks.launch.server import free_port

MARKUP = "<img src=x onerror=alert(1)>"
SETTINGS = (
    *("--set=models=[seqtab]", "--set=labels=null", "--set=wandb.mode=disabled"),
    "--set=bots={humans: humans.csv, verdicts: verdicts.csv, fpr: 0.1, unit: users}",
)
# Without these, Chromium tries to reach its maker's servers.
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def project(server, tmp_path_factory):
    """A finished run, in which every id is a formula and every query has markup."""
    project = write_ads_project(folder := tmp_path_factory.mktemp("review"), users=300)
    for name in ("events", "users", "labels"):
        table = pl.read_parquet(folder / f"{name}.parquet")
        table = table.with_columns(
            pl.format("=<b>{}", "user_id").alias("user_id"), pl.col("^query$") + MARKUP
        )
        table.write_parquet(folder / f"{name}.parquet")
    table.filter("purchased").select("user_id").write_csv(folder / "humans.csv")
    server.run(project, *QUICK, *SETTINGS)
    return project


@contextmanager
def reviewing(project, port):
    log, command = project.parent / "review.log", command_of("seqtab", "review", project, *SETTINGS)
    log.unlink(missing_ok=True)
    with child_process([*command, f"--port={port}"], os.environ, log) as process:
        wait_for(lambda: "Ctrl-C" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        yield process


def on_disk(project):
    rows = pl.read_csv(project.parent / "verdicts.csv").rows()
    assert all(user.startswith("'=") for user, *_ in rows)
    return {user[1:]: (verdict, picked) for user, verdict, picked in rows}


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on the path")
def test_verdicts_survive_an_undo_a_second_tab_and_a_kill_and_the_next_run_uses_them(
    project, server
):
    from playwright.sync_api import expect, sync_playwright

    port, given, requests = free_port(), {}, []
    url, kinds = (
        f"http://127.0.0.1:{port}/",
        dict(pl.read_parquet(project.parent / "labels.parquet")["user_id", "kind"].rows()),
    )
    expect.set_options(timeout=60_000)

    def press(page, key):
        user = page.inner_text("#user .id")
        page.keyboard.press(key)
        expect(page.locator("#user .id")).not_to_have_text(user)
        return user

    def judge(page):
        verdict = "human" if kinds[page.inner_text("#user .id")] == "human" else "bot"
        given[press(page, verdict[0])] = verdict
        assert {user: word for user, (word, _) in on_disk(project).items()} == given

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        context = browser.new_context()
        context.on("request", lambda request: requests.append(request.url))
        page, second = context.new_page(), context.new_page()
        with reviewing(project, port) as process:
            page.goto(url)
            expect(page.locator("#user .reasons li").first).to_contain_text("known humans")
            expect(page.locator("#example")).to_contain_text(MARKUP)
            assert (
                page.locator("main img, main b").count() == 0
                and page.locator("svg path").count() == 2
            )
            for _ in range(6):
                judge(page)
            assert [picked for _, picked in on_disk(project).values()].count("random") == 1
            skipped, mistaken = press(page, "s"), press(page, "b")
            for user in (mistaken, skipped):
                press(page, "u")
                assert (
                    page.inner_text("#user .id") == user and on_disk(project).keys() == given.keys()
                )

            page.reload()
            second.goto(url)
            user = page.inner_text("#user .id")
            assert second.inner_text("#user .id") == user
            judge(page)
            press(second, "h" if given[user] == "bot" else "b")
            expect(second.locator("#notice")).to_contain_text("already marked")
            process.kill()
            process.wait()
            page.keyboard.press("b")
            expect(page.locator("#error")).to_contain_text("does not answer")

        with reviewing(project, port):
            page.reload()
            bots = list(given.values()).count("bot")
            expect(page.locator("#counts")).to_contain_text(f"Bots: {bots}. Humans: {7 - bots}.")
            judge(page)
        browser.close()
    assert bots and all(request.startswith(url) for request in requests)

    out = project.parent / "runs/project"
    before = pl.read_parquet(out / "seqtab/bots.parquet")
    assert rebuilt(server.run(project, *QUICK, *SETTINGS)) == {
        "bots seqtab",
        "bundle seqtab",
        "report",
    }
    after = pl.read_parquet(out / "seqtab/bots.parquet")
    flags = dict(after["user_id", "flagged"].rows())
    assert all(flags[user] == (word == "bot") for user, word in given.items())
    assert not before["score"].equals(after["score"])
    counted = json.loads((out / "metrics.json").read_text())["models"]["seqtab"]["bots"]["verdicts"]
    assert counted["bots"] + counted["humans"] == 8
    page = (out / "report.html").read_text()
    assert "at most 10% of humans are flagged" in page and "You have judged" in page
    assert "<b>" not in page and after.filter("flagged").sort("score")["reasons"][-1][
        0
    ] in html.unescape(page)


def test_only_the_page_itself_can_read_or_post(project):
    file, port = project.parent / "verdicts.csv", free_port()
    with (
        reviewing(project, port),
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client,
    ):
        kept, answer = file.exists() and file.read_bytes(), client.get("/state")
        body = {"id": answer.json()["user"]["id"], "verdict": "bot", "picked": "score"}
        assert "access-control-allow-origin" not in answer.headers
        for headers in (
            {"Host": f"other.example:{port}"},
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": "null"},
            {"Sec-Fetch-Site": "same-site"},
        ):
            assert client.get("/state", headers=headers).status_code == 403
            assert client.post("/verdict", json=body, headers=headers).status_code == 403
        for route in ("/verdict", "/undo"):
            form = client.post(
                route, content=json.dumps(body), headers={"Content-Type": "text/plain"}
            )
            assert form.status_code == 403
        assert client.post("/verdict", json=body | {"id": "nobody"}).status_code == 409
        assert kept == (file.exists() and file.read_bytes())
        assert "frame-ancestors 'none'" in client.get("/").headers["content-security-policy"]


def test_review_says_what_it_lacks(project, capsys):
    assert (
        main(["review", str(project)]) == 2 and "verdicts: verdicts.csv" in capsys.readouterr().err
    )
    assert main(["review", str(project), *SETTINGS, f"--out={project.parent}"]) == 2
    assert "seqtab run" in capsys.readouterr().err


def test_a_report_without_known_humans_promises_nothing_and_invites_a_review(
    project, server, tmp_path
):
    output = server.run(project, *QUICK, *SETTINGS[:-1], "--set=bots={}", f"--out={tmp_path}")
    text = " ".join(output.split())
    assert "No false-positive rate is promised" in text and "seqtab review" in text
    assert "Who looks most like a bot" in (tmp_path / "report.html").read_text()
