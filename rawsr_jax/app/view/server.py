"""The page's server. It listens on loopback, and answers only under a secret path and its own host name."""

import functools
import io
import json
import secrets
import socket
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import uvicorn
from PIL import Image
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Receive, Scope, Send

from rawsr_jax.app.batch import cause
from rawsr_jax.app.options import Options
from rawsr_jax.app.view.card import Card
from rawsr_jax.app.view.export import Export, Order
from rawsr_jax.errors import InputError

_LOOPBACK = "127.0.0.1"
_LARGEST_VIEW = 2560  # pixels a side
_HEADERS = [
    ("Content-Security-Policy", "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'"),
    ("Referrer-Policy", "no-referrer"),
    ("X-Content-Type-Options", "nosniff"),
    ("Cache-Control", "no-store"),
]
# The options that the page may set. None of them names a file.
_SETTINGS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("scale", "strength", "denoise", "exposure"), float),
    **dict.fromkeys(("long_edge", "quality", "depth", "dpi"), int),
    **dict.fromkeys(("distortion", "color_space"), str),
    **dict.fromkeys(("compress", "strip_metadata"), bool),
}
Query = Mapping[str, str]


class Viewer:
    """The ASGI application for a card. It is listening at `url` from the start."""

    def __init__(self, card: Card, port: int = 0) -> None:
        self.card, self._token, self._socket = card, secrets.token_urlsafe(24), socket.create_server((_LOOPBACK, port))
        self._host = f"{_LOOPBACK}:{self._socket.getsockname()[1]}"
        self.url = f"http://{self._host}/{self._token}/"
        self._export: Export | None = None
        self._starting = threading.Lock()
        calls = {
            "GET": (self.files, self.thumbnail, self.whole, self.detail, self.commands, self.progress),
            "POST": (self.export, self.stop),
        }
        routes = [Route(f"/{c.__name__}", _answered(c), methods=[m]) for m, listed in calls.items() for c in listed]
        page = Mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
        self._routes = Starlette(routes=[Mount(f"/{self._token}", routes=[*routes, page])])
        options: dict[str, Any] = {"lifespan": "off", "ws": "none", "proxy_headers": False, "log_level": "critical"}
        self.server = uvicorn.Server(uvicorn.Config(self, headers=_HEADERS, **options))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        token = scope["path"].encode().split(b"/")[1:2] or [b""]
        ours = Headers(scope=scope).get("host") == self._host and secrets.compare_digest(token[0], self._token.encode())
        refusal = PlainTextResponse("Open the address that `rawsr view` printed.", 403)
        await (self._routes if ours else refusal)(scope, receive, send)

    def serve(self) -> None:
        """Until Ctrl-C, which also stops any export."""
        try:
            self.server.run([self._socket])
        finally:
            if self._export:
                self._export.stop.set()
                self._export.thread.join()

    def files(self, query: Query) -> Response:
        return _json([self.card.name(number) for number in range(len(self.card.files))])

    def thumbnail(self, query: Query) -> Response:
        return _picture(self.card.thumbnail(self._number(query)))

    def whole(self, query: Query) -> Response:
        pixels, notes = self.card.whole(self._number(query), self._options(query))
        return _picture(Image.fromarray(pixels), notes=notes)

    def detail(self, query: Query) -> Response:
        y, x = (_number(query, name, float, 0, 1) for name in "yx")
        height, width = (_number(query, name, int, 1, _LARGEST_VIEW) for name in ("height", "width"))
        place, before = ((y, x), (height, width)), "before" in query
        pixels, box, size = self.card.detail(self._number(query), self._options(query), *place, before=before)
        return _picture(Image.fromarray(pixels), x=box.x, y=box.y, height=size[0], width=size[1])

    def commands(self, query: Query) -> Response:
        return _json({"one": self._order(query, False).command(), "all": self._order(query, True).command()})

    def export(self, query: Query) -> Response:
        with self._starting:
            if self._export and self._export.thread.is_alive():
                raise InputError("an export is running already")
            self._export = Export(self._order(query, "all" in query))
        return self.progress(query)

    def progress(self, query: Query) -> Response:
        return _json(self._export and self._export.status())

    def stop(self, query: Query) -> Response:
        if self._export:
            self._export.stop.set()
        return self.progress(query)

    def _number(self, query: Query) -> int:
        return _number(query, "file", int, 0, len(self.card.files) - 1)

    def _options(self, query: Query) -> Options:
        given = {name: _parsed(query, name, kind) for name, kind in _SETTINGS.items() if query.get(name)}
        return Options(self.card.model_name, **given)

    def _order(self, query: Query, everything: bool) -> Order:
        card, format, options = self.card, query.get("format", "tiff"), self._options(query)
        options.check_format(format)
        number = self._number(query)
        if everything or not card.source.is_dir():
            return Order(card.source, card.output, format, "overwrite" in query, options)
        folder = card.output and card.output / Path(card.name(number)).parent  # where the whole card's export puts it
        return Order(card.files[number], folder, format, "overwrite" in query, options)


def _answered(call: Callable[[Query], Response]) -> Callable[[Request], Response]:
    @functools.wraps(call)
    def endpoint(request: Request) -> Response:
        try:
            return call(request.query_params)
        except Exception as error:  # one file's fault, of any kind, is shown in its place
            return _json({"error": cause(error)}, 400)

    return endpoint


def _parsed(query: Query, name: str, kind: Callable[[str], Any]) -> Any:
    try:
        return kind(query.get(name, ""))
    except ValueError:
        raise InputError(f"{name.replace('_', ' ')} cannot be {query.get(name)!r}") from None


def _number(query: Query, name: str, kind: type, least: int, most: int) -> Any:
    if not least <= (value := _parsed(query, name, kind)) <= most:
        raise InputError(f"{name} must be from {least} to {most}")
    return value


def _json(value: Any, status: int = 200) -> Response:
    """In ASCII, which also carries a file's name that is not UTF-8."""
    return Response(json.dumps(value), status, media_type="application/json")


def _picture(image: Image.Image, **facts: Any) -> Response:
    """Uncompressed: over loopback, that is the quickest."""
    data = io.BytesIO()
    image.save(data, "bmp")
    return Response(data.getbuffer(), headers={"X-Facts": json.dumps(facts)}, media_type="image/bmp")
