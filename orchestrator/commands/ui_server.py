"""MLflow's web server for `trueshift ui`, behind a token: on a login node every user reaches loopback."""

import argparse
import os
import secrets
from pathlib import Path
from typing import Any

TOKEN = "TRUESHIFT_UI_TOKEN"  # in the server's environment, which other users cannot read
_REFUSAL = "Open the link that `trueshift ui` printed. It holds the token."


def guarded(app: Any, token: str, cookie: str) -> Any:
    """The ASGI application, for those who show the token: in the link, a cookie or a Bearer header."""
    from starlette.requests import HTTPConnection
    from starlette.responses import PlainTextResponse, RedirectResponse

    def right(shown: str | None) -> bool:
        return secrets.compare_digest((shown or "").encode(errors="replace"), token.encode())

    async def guard(scope: Any, receive: Any, send: Any) -> None:
        answer = app
        if scope["type"] != "lifespan":
            request = HTTPConnection(scope)
            bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
            if scope["path"] == "/" and right(request.query_params.get("token")):
                answer = RedirectResponse("/")  # a browser keeps the part after the #
                answer.set_cookie(cookie, token, httponly=True)
            elif not (right(request.cookies.get(cookie)) or right(bearer)):
                answer = PlainTextResponse(_REFUSAL, 401)
        await answer(scope, receive, send)

    return guard


def main() -> None:
    import sqlalchemy.event
    import uvicorn

    from ...analysis.store import private_mlflow

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("uri")
    parser.add_argument("host")
    parser.add_argument("port", type=int)
    parser.add_argument("--read-only", action="store_true")
    arguments = parser.parse_args()
    if arguments.read_only:
        sqlalchemy.event.listen(
            sqlalchemy.Engine, "connect", lambda connection, _: connection.execute("PRAGMA query_only = 1")
        )
    app = private_mlflow.web_application(arguments.uri, Path.cwd())
    guard = guarded(app, os.environ.pop(TOKEN), f"trueshift-{arguments.port}")
    uvicorn.run(guard, host=arguments.host, port=arguments.port, access_log=False, ws="none")


if __name__ == "__main__":
    main()
