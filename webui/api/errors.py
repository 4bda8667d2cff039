"""The API's one error shape."""

from flask import Flask, Response, jsonify
from flask_openapi3 import APIBlueprint  # type: ignore[attr-defined]
from pydantic import ValidationError
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from retrieval import limits
from retrieval.errors import ImageError, QueryError, SkyseekError
from retrieval.query import UnknownId, UnknownWords
from webui.api.schemas import Error


def api_routes(name: str) -> APIBlueprint:
    """A group of routes under /api, each documented as able to give these errors."""
    return APIBlueprint(
        name, __name__, url_prefix="/api", abp_responses=dict.fromkeys((400, 401, 403, 404, 413, 503), Error)
    )


def error_response(status: int, message: str, field: str | None = None, **more: object) -> Response:
    response = jsonify(error={"message": message, "field": field, **more})
    response.status_code = status
    return response


def invalid_parameter(error: ValidationError) -> Response:
    problem = error.errors()[0]
    field = next((part for part in reversed(problem["loc"]) if isinstance(part, str)), None)
    return error_response(400, f"{field or 'The request'}: {problem['msg']}.", field)


def handle_errors(app: Flask) -> None:
    app.register_error_handler(ValidationError, invalid_parameter)
    app.register_error_handler(SkyseekError, _refused)
    app.register_error_handler(HTTPException, _http)


def _refused(error: SkyseekError) -> Response:
    match error:
        case UnknownWords():
            return error_response(400, str(error), error.field, unknown_words=error.words)
        case QueryError():
            return error_response(404 if isinstance(error, UnknownId) else 400, str(error), error.field)
        case ImageError():  # Its full text would give away a path on the server.
            return error_response(400, f"The image cannot be read: {error.reason}.", "image")
    return error_response(503, str(error))


def _http(error: HTTPException) -> Response:
    if error.response and error.code is None:  # flask-openapi3 aborts with a ready answer.
        return error.response  # type: ignore[return-value]
    if isinstance(error, RequestEntityTooLarge):
        return error_response(413, f"The upload is over the limit of {limits.UPLOAD_BYTES >> 20} MiB.", "image")
    response = error_response(error.code or 500, error.description or error.name)
    response.headers.extend((name, value) for name, value in error.get_headers() if name != "Content-Type")
    return response
