"""Routes for the files of a page, which may load nothing from other sites."""

from importlib.resources import files

from starlette.responses import Response
from starlette.routing import Route

_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; media-src blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


def page_routes(package: str, *names: str) -> list[Route]:
    """Serve these files of a package's folder `page`, with ``index.html`` at the root."""
    return [
        constant(
            "/" + name.removesuffix("index.html"),
            files(package).joinpath("page", name).read_bytes(),
            _MEDIA_TYPES[name.rpartition(".")[2]],
        )
        for name in names
    ]


def constant(path: str, content: bytes | str, media_type: str) -> Route:
    return Route(path, Response(content, headers=_HEADERS, media_type=media_type), methods=["GET"])
