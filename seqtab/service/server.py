"""The command `seqtab api`: serves a model of event logs over HTTP."""

import asyncio
import ipaddress
import json
import os
import re
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi_offline import FastAPIOffline
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import ClientDisconnect

from seqtab.data.model_folder import SavedModel
from seqtab.errors import InputError, bad_input
from seqtab.inference.events import EventModel
from seqtab.review.listening import listen, run_server
from seqtab.service.answering import MOST_USERS, TooManyUsersError, answer, example_request
from seqtab.service.bodies import AnswerBody, ErrorBody, RequestBody

TOKEN = "SEQTAB_API_TOKEN"
LARGEST_BODY = 10_000_000  # bytes
_LIMITS = f"A request may have up to {LARGEST_BODY:,} bytes and {MOST_USERS:,} users"
# With two threads, one long request does not hold up all others. More would only wait for the GIL.
_THREADS = 2


def serve(model: Path, host: str, port: int) -> None:
    """Serve the model in a folder until interrupted."""
    token = os.environ.get(TOKEN, "").strip()
    if not (token or _is_loopback(host)):
        cure = f"Set {TOKEN} to a long random text, which clients then send as a bearer token"
        raise bad_input(f"--host {host}", "other machines could use the model", cure)
    if not re.fullmatch("[!-~]*", token):
        raise bad_input(TOKEN, "no header can carry it", "Use only ASCII, and no spaces")
    loaded = EventModel(SavedModel.open(model.expanduser()))
    with listen(host, port) as listener:
        # The first answer imports libraries and builds the predictors, which takes seconds.
        for scores in (False, True):
            with suppress(InputError):  # as from a model that has no scores
                answer(loaded, json.dumps(example_request(loaded)).encode(), scores)
        name = f"[{host}]" if ":" in host else host
        url = f"http://{name}:{listener.getsockname()[1]}"
        print(f"The model is served at {url}, and {url}/docs describes its routes.")
        print("Press Ctrl-C to stop.", flush=True)
        run_server(application(loaded, name, token), listener)


def application(model: EventModel, host: str, token: str) -> FastAPI:
    """Return the routes. Unless `token` is empty, those that use the model ask for it."""
    app = FastAPIOffline(
        title="seqtab",
        version=metadata.version("seqtab"),
        description=f"Embeds and scores users. {_LIMITS}.",
        redoc_url=None,  # it loads its logo from another host
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=LARGEST_BODY)
    if not token:  # a site can point its own name at this machine, but then that name is the host
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=[host, "localhost", "127.0.0.1"])
    app.add_exception_handler(InputError, _refusal)
    app.add_exception_handler(ClientDisconnect, lambda *_: Response(status_code=400))

    async def check_token(
        given: Annotated[
            HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))
        ],
    ) -> None:
        if not (given and secrets.compare_digest(given.credentials.encode(), token.encode())):
            detail = "Send the service's token, in the header `Authorization: Bearer TOKEN`."
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})

    workers = ThreadPoolExecutor(_THREADS)

    async def respond(request: Request, scores: bool) -> Response:
        """Parse the body in a worker, and not in FastAPI, whose event loop would wait for it."""
        content = await request.body()
        work = workers.submit(lambda: answer(model, content, scores).model_dump_json())
        return Response(await asyncio.wrap_future(work), media_type="application/json")

    routes = APIRouter(dependencies=[Depends(check_token)] if token else [])
    # The page needs no token, so it shows the model's columns only where nothing else does either.
    described = _described({} if token else {"example": example_request(model)})

    @routes.post("/embed", **described)
    async def embed(request: Request) -> Response:
        """Return each user's id and `embedding`."""
        return await respond(request, scores=False)

    @routes.post("/score", **described)
    async def score(request: Request) -> Response:
        """Return each user's id, and whichever the model has of predictions, flags and segments."""
        return await respond(request, scores=True)

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Tell that the model is loaded and the service answers."""
        return {"status": "ok"}

    app.include_router(routes)
    return app


async def _refusal(_: Request, error: Exception) -> Response:
    status = 413 if isinstance(error, TooManyUsersError) else 422
    return JSONResponse({"detail": str(error)}, status)


def _described(example: dict[str, Any]) -> dict[str, Any]:
    """Return what the OpenAPI page says about a route that uses the model."""
    content = {"application/json": {"schema": RequestBody.model_json_schema(), **example}}
    return {
        "openapi_extra": {"requestBody": {"required": True, "content": content}},
        "response_model": AnswerBody,
        "responses": {
            413: {"description": _LIMITS},
            422: {"description": "The input is wrong", "model": ErrorBody},
        },
    }


def _is_loopback(host: str) -> bool:
    """Judge by the text alone: what a name resolves to may change."""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
