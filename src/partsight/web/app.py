"""Assembles the FastAPI application from the routes, the static files and the access middleware."""

import json
import mimetypes
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline

from partsight.errors import ConflictError, ImageTooLargeError, NameConflictError, PartsightError
from partsight.recognizer import Recognizer
from partsight.web import (
    catalog_routes,
    correction_routes,
    count_routes,
    enrollment_routes,
    event_routes,
    inference_routes,
    inventree_routes,
    photo_routes,
    video_routes,
)
from partsight.web.middleware import STATIC_DIRECTORY, AccessMiddleware, AccessPolicy
from partsight.web.models import Problem
from partsight.web.services import Services

_ROUTE_MODULES = (
    inference_routes,
    photo_routes,
    count_routes,
    video_routes,
    catalog_routes,
    event_routes,
    enrollment_routes,
    correction_routes,
    inventree_routes,
)
_ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "Invalid input or missing permission. `detail` names the cause."},
    503: {"model": Problem, "description": "Too many concurrent requests."},
}
_DESCRIPTION = (
    "With `--lan`, send the token as `Authorization: Bearer TOKEN`. The WebSocket `/api/live` takes JPEG frames as "
    "binary messages, and replies to the latest one with a scene whose parts keep an `id`. The WebSocket "
    "`/api/events` sends the catalog's identity and revision and the tuning status whenever one of them changes."
)

mimetypes.add_type("text/javascript", ".js")  # the Windows registry may map it to a type that browsers reject


async def _create_error_response(_request: Request, error: Exception) -> Response:
    status, body = 400, {"detail": str(error)}
    match error:
        case RequestValidationError():
            messages = (f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors()[:5])
            status, body["detail"] = 422, "; ".join(messages)
        case ImageTooLargeError():
            status = 413
        case NameConflictError():
            status, body["existing_name"] = 409, error.existing_name
        case ConflictError():
            status = 409
    return Response(json.dumps(body), status, media_type="application/json")


def create_app(recognizer: Recognizer, access: AccessPolicy | None = None) -> FastAPI:
    services = Services(recognizer)

    @asynccontextmanager
    async def manage_lifespan(_app: FastAPI) -> AsyncIterator[None]:
        yield
        services.tuning_job.cancel()

    app = FastAPIOffline(
        title="partsight",
        version=version("partsight"),
        description=_DESCRIPTION,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        lifespan=manage_lifespan,
    )
    app.state.services = services
    app.state.access = access = access or AccessPolicy()
    app.state.public_url = None  # the server sets it once its port is known
    for routes in _ROUTE_MODULES:
        app.include_router(routes.router, prefix="/api", responses=_ERROR_RESPONSES)
    app.add_route("/", lambda _: FileResponse(STATIC_DIRECTORY / "index.html"), include_in_schema=False)
    app.mount("/static", StaticFiles(directory=STATIC_DIRECTORY))
    app.add_exception_handler(PartsightError, _create_error_response)
    app.add_exception_handler(RequestValidationError, _create_error_response)
    app.add_middleware(AccessMiddleware, access=access)
    return app
