"""The command `seqtab review`: serves the review page to this machine's own browser."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, Literal

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from pydantic import BaseModel
from threadpoolctl import threadpool_limits

from seqtab.errors import InputError, bad_input
from seqtab.project.loading import load_project
from seqtab.project.preflight import check_run
from seqtab.review.listening import listen, run_server
from seqtab.review.queue import ReviewQueue
from seqtab.review.users import ReviewedUsers
from seqtab.schemas.project.ads import AdsProject

HOST = "127.0.0.1"
_FILES = {"/": "page.html", "/page.css": "page.css", "/page.js": "page.js"}
_HEADERS = {
    # The page loads nothing from elsewhere, and no other site may frame it or embed its answers.
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Judgement(BaseModel):
    id: str
    verdict: Literal["bot", "human", "skip"]
    picked: Literal["score", "random"]


def serve(path: Path, overrides: Sequence[str], out: Path, port: int) -> None:
    """Serve the page for a project whose results are in `out`, until interrupted."""
    project = load_project(path, overrides)
    if not (isinstance(project, AdsProject) and project.bots and project.bots.verdicts):
        cure = "Add `verdicts: verdicts.csv` to the section `bots`. That file need not exist yet"
        raise bad_input(path, "there is no file to keep the verdicts in", cure)
    verdicts, model = project.bots.verdicts, out / project.models[0] / "model"
    if not verdicts.parent.is_dir():
        raise bad_input(verdicts, "its folder does not exist", "Correct `bots.verdicts`")
    if not model.is_dir():
        raise bad_input(out, "there is no model here", "Run `seqtab run` first, or correct --out")
    check_run(project, path, "bots", [verdicts.parent])
    listener = listen(HOST, port)
    print("Reading the events, and scoring the users.", flush=True)
    with listener, ReviewedUsers.open(project, model) as users, threadpool_limits(1):
        queue, port = ReviewQueue(users, verdicts, project.id_column), listener.getsockname()[1]
        print(*(f"Warning: {text}\n" for text in queue.state()["notices"]), sep="", end="")
        print(f"The review page is at http://{HOST}:{port}/ and writes to {verdicts}.")
        print("Press Ctrl-C to stop. Then run the project again, to use the verdicts.", flush=True)
        run_server(application(queue, port), listener)


def application(queue: ReviewQueue, port: int) -> FastAPI:
    app = FastAPI(openapi_url=None)  # its documentation pages would load scripts from elsewhere
    hosts = (f"{HOST}:{port}", f"localhost:{port}")

    @app.middleware("http")
    async def only_own_page(
        request: Request, proceed: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        """Refuse what another site has asked the browser to send."""
        host, origin = request.headers.get("host"), request.headers.get("origin")
        # A site can point its own name at this machine, but then that name is the host.
        allowed = host in hosts and origin in (None, f"http://{host}")
        if request.url.path not in _FILES:
            allowed &= request.headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        if request.method == "POST":  # no form can send this type
            allowed &= request.headers.get("content-type") == "application/json"
        response = (
            await proceed(request) if allowed else _error("Only the review page may ask this.", 403)
        )
        response.headers.update(_HEADERS)
        return response

    app.add_exception_handler(InputError, lambda _, error: _error(str(error), 409))
    app.add_exception_handler(
        OSError, lambda _, error: _error(f"The file of verdicts cannot be used: {error}.", 500)
    )

    def file(request: Request) -> FileResponse:
        return FileResponse(Path(__file__).with_name(_FILES[request.url.path]))

    for route in _FILES:
        app.get(route)(file)

    @app.get("/state")
    def state() -> dict[str, Any]:
        return queue.state()

    @app.post("/verdict")
    def verdict(judgement: Judgement) -> dict[str, Any]:
        return queue.judge(judgement.id, judgement.verdict, judgement.picked)

    @app.post("/undo")
    def undo() -> dict[str, Any]:
        return queue.undo()

    return app


def _error(message: str, status: int) -> JSONResponse:
    return JSONResponse({"error": message}, status)
