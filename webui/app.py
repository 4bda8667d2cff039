"""The Flask app: the page, and the API that it runs on."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from flask import Blueprint, Flask, Request
from flask.json.provider import DefaultJSONProvider
from flask_openapi3 import Info, OpenAPI  # type: ignore[attr-defined]
from werkzeug.datastructures import ImmutableMultiDict
from xstatic.pkg import leaflet

from retrieval import Collection, limits
from webui.access import guard
from webui.api import collection, counts, images, map, search, teach, uploads
from webui.api.errors import handle_errors, invalid_parameter
from webui.api.schemas import Error
from webui.service import Service


class JsonProvider(DefaultJSONProvider):
    sort_keys = False

    def loads(self, s: str | bytes, **kwargs: Any) -> Any:
        try:
            return super().loads(s, **kwargs)
        except RecursionError:
            raise ValueError("the JSON is nested too deeply") from None


class Arguments(ImmutableMultiDict[str, str]):
    """flask-openapi3 asks for every declared parameter, and Werkzeug makes an exception for each that is absent."""

    def get(self, key: str, default: Any = None, type: Any = None) -> Any:  # type: ignore[override]
        return super().get(key, default, type) if key in self else default


class QuickRequest(Request):
    parameter_storage_class = Arguments


def create_app(
    opened: Collection, token: str | None = None, basemap: str | None = None, read_only: bool = False
) -> Flask:
    app = OpenAPI(
        __name__,
        info=Info(title="skyseek", version=version("skyseek")),
        security_schemes={"token": {"type": "http", "scheme": "bearer", "description": "Needed off loopback."}},
        doc_ui=False,
        validation_error_status=400,
        validation_error_model=Error,
        validation_error_callback=invalid_parameter,
        static_folder=Path(__file__).with_name("static"),
    )
    app.config["MAX_CONTENT_LENGTH"] = app.config["MAX_FORM_MEMORY_SIZE"] = limits.UPLOAD_BYTES
    app.json, app.request_class = JsonProvider(app), QuickRequest
    app.extensions["skyseek"] = Service(opened, basemap, read_only)
    guard(app, token, basemap)
    handle_errors(app)
    for module in (search, counts, teach, collection, images, uploads, map):
        app.register_api(module.routes)
    app.register_blueprint(Blueprint("leaflet", __name__, static_folder=leaflet.BASE_DIR, static_url_path="/leaflet"))
    app.add_url_rule("/", "page", lambda: app.send_static_file("index.html"))
    app.add_url_rule("/api/openapi.json", "openapi", lambda: app.api_doc)
    return app
