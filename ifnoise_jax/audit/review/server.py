"""The review page's server. It listens on loopback alone, and answers only the page that it handed out."""

import contextlib
import errno
import json
import logging
import secrets
import threading
import webbrowser
from pathlib import Path
from typing import Any

import flask
import waitress

from ...errors import InputError, TrainingError
from ...runtime.cache import cache_folder
from ..files.run_files import REPORT
from ..inputs.previews import THUMBNAIL
from .leases import release
from .log import key_of
from .session import Session

_ASSETS = Path(__file__).parent / "assets"
_TYPES = {".js": "text/javascript", ".css": "text/css", ".html": "text/html"}
_SIZES = {"small": 3 * THUMBNAIL, "full": 2400}
_LARGEST_BODY = 2**17
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' data:; connect-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_STRANGER = (
    "This address is not the review's. `ifnoise review` prints a new one if its last is taken: open that. "
    "Every answer that was saved is kept."
)


def _body(*names: str) -> list[Any]:
    try:
        body = json.loads(flask.request.get_data())
        return [body.get(name) for name in names]
    except (ValueError, RecursionError, AttributeError):
        raise InputError("the request is not one that the page sends") from None


def application(session: Session, token: str) -> flask.Flask:
    """Every address starts with the token."""
    app = flask.Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = _LARGEST_BODY
    page = flask.Blueprint("page", __name__, url_prefix="/<token>")

    @app.before_request
    def refuse_strangers() -> flask.Response | None:
        request = flask.request
        hosts = [f"{name}:{request.environ['SERVER_PORT']}" for name in ("127.0.0.1", "localhost")]
        given = (request.view_args or {}).pop("token", "")
        is_own = request.headers.get("Origin", f"http://{request.host}") == f"http://{request.host}"
        if request.host in hosts and is_own and secrets.compare_digest(given.encode(), token.encode()):
            return None
        return flask.Response(_STRANGER, 403, mimetype="text/plain")

    @app.after_request
    def add_headers(response: flask.Response) -> flask.Response:
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    @page.get("/")
    @page.get("/assets/<name>")
    def asset(name: str = "review.html") -> flask.Response:
        path = next((each for each in _ASSETS.iterdir() if each.name == name), None) or flask.abort(404)
        return flask.Response(path.read_bytes(), mimetype=_TYPES[path.suffix])

    @page.get("/report")
    def report() -> flask.Response:
        """It holds a policy of its own."""
        policy = {"Content-Security-Policy": "frame-ancestors 'none'"}
        return flask.Response((session.folder / REPORT).read_bytes(), mimetype="text/html", headers=policy)

    @page.get("/picture/<int:row>/<int:index>/<any(small, full):size>")
    def picture(row: int, index: int, size: str) -> flask.Response:
        previews = session.state.previews
        cached = {"Cache-Control": "private, max-age=600"}
        found = index < previews.pictures_a_row and previews.picture(
            session.require_row(row), index, _SIZES[size]
        )
        return flask.Response(found or flask.abort(404), mimetype="image/jpeg", headers=cached)

    for view in (session.overview, session.own_answers, session.disputes, session.grid):
        page.add_url_rule(f"/{view.__name__}", view_func=view)
    page.add_url_rule("/example/<int:row>", "example", lambda row: session.example(session.require_row(row)))
    posted = {
        "next": lambda: session.next_question(*_body("page", "skipped", "even_if_shown")),
        "hold": lambda: session.hold(*_body("page", "rows")),
        "answers": lambda: session.record(*_body("answers")),
        "refit": session.refit,
    }
    for name, action in posted.items():
        page.add_url_rule(f"/{name}", name, action, methods=["POST"])

    def explain(error: Exception) -> flask.Response:
        return flask.Response(
            str(error), 400 if isinstance(error, InputError) else 500, mimetype="text/plain"
        )

    for kind in (InputError, TrainingError, OSError):
        app.register_error_handler(kind, explain)
    app.register_blueprint(page)
    return app


def _listening(session: Session, port: int, token: str) -> Any:
    app = application(session, token)
    return waitress.create_server(
        app, host="127.0.0.1", port=port, threads=8, max_request_body_size=_LARGEST_BODY
    )


def _server(session: Session, port: int) -> tuple[Any, str]:
    """With its token. It takes the run's last address if it can, so that a page left open finds it again."""
    memo = cache_folder() / "pages" / key_of(str(session.folder.resolve()))
    with contextlib.suppress(OSError, ValueError):
        last_port, token = memo.read_text().split()
        if port in (0, int(last_port)):
            return _listening(session, int(last_port), token), token
    token = secrets.token_urlsafe(16)
    try:
        server = _listening(session, port, token)
    except OSError as error:
        cause = "another program is using it" if error.errno == errno.EADDRINUSE else error.strerror
        raise InputError(
            f"cannot listen on port {port}: {cause}; choose another --port, or leave the flag out"
        ) from None
    with contextlib.suppress(OSError):
        memo.parent.mkdir(0o700, parents=True, exist_ok=True)
        memo.write_text(f"{server.effective_port} {token}")
    return server, token


def serve(session: Session, port: int, open_browser: bool) -> None:
    if not 0 <= port < 2**16:
        raise InputError(f"--port must be from 0 to {2**16 - 1}")
    server, token = _server(session, port)
    session.name = f"{server.effective_port} "
    release(session.folder, session.name)
    address = f"http://127.0.0.1:{server.effective_port}/{token}/"
    print(f"Review at {address}\nEach answer is saved at once. Press Ctrl-C to stop.", flush=True)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a grid asks for many pictures at once
    if open_browser:
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
    server.run()
