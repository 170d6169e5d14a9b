"""The page's Flask server. It listens on the loopback interface, and the page loads no external resource."""

import logging
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import flask
import vl_convert
import yaml
from flask import request
from werkzeug.serving import BaseWSGIServer, make_server

from ras.config.schema import validate_settings
from ras.errors import InputError
from ras.explore.page.address import LOOPBACK_HOST
from ras.explore.page.analyses import AnalysisCache
from ras.explore.page.fibre_scene import FibreSceneBuilder
from ras.explore.page.rankings import build_rankings
from ras.explore.page.selection import Selection, update_selection
from ras.explore.page.state import RERUN_SETTINGS
from ras.explore.results import ExploreResult
from ras.explore.streamlines import BundleIndex
from ras.reporting.rendering import format_cell
from ras.reporting.spreadsheets import encode_csv

# Vega compiles its expressions with eval, and K3D decompresses in a blob: worker.
CONTENT_SECURITY_POLICY = (
    "default-src 'self' data: blob:; script-src 'self' 'unsafe-eval' blob:; style-src 'self' 'unsafe-inline'"
)


def serve_page(result: ExploreResult, bundle_index: BundleIndex | None) -> None:
    """Print the page's URL, and serve it until the user presses Ctrl-C."""
    server = create_server(result, bundle_index)
    print(f"The page is at http://{LOOPBACK_HOST}:{server.port}/ until you press Ctrl-C.", flush=True)
    server.serve_forever()


def create_server(result: ExploreResult, bundle_index: BundleIndex | None) -> BaseWSGIServer:
    """Return a threaded server that is bound to `result.settings.port` and not yet serving."""
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    return make_server(LOOPBACK_HOST, result.settings.port, create_app(result, bundle_index), threaded=True)


def create_app(result: ExploreResult, bundle_index: BundleIndex | None) -> flask.Flask:
    """Return the page's Flask application.

    Args:
        result: The analysis to show unless a request names other settings.
        bundle_index: The streamline files, or None for a page without fibre scenes.
    """
    app = _create_base_app()
    analyses = AnalysisCache(result, bundle_index)

    def render_state(
        settings: dict[str, Any], selection: dict[str, Any], changes: dict[str, Any]
    ) -> dict[str, Any]:
        renderer = analyses.run_analysis(settings)
        return renderer.render_state(update_selection(renderer.result, selection, changes))

    def get_selection_fields() -> dict[str, str]:
        return {name: value for name, value in request.args.items() if name not in RERUN_SETTINGS}

    @app.get("/")
    def get_page() -> Any:
        return render_state({}, {}, {})["html"]

    @app.post("/state")
    def update_state() -> Any:
        return render_state(request.json["settings"], request.json["selection"], request.json["changes"])

    @app.post("/rerun")
    def rerun_analysis() -> Any:
        analyses.run_analysis(request.json)
        return {}

    @app.get("/progress")
    def get_progress() -> Any:
        return {"fraction": analyses.completed_fraction}

    @app.get("/scene/<int:visit_index>")
    def get_scene(visit_index: int) -> Any:
        queried_result = analyses.get_result(request.args)
        selection = validate_settings(Selection, get_selection_fields())
        if bundle_index is None or visit_index not in queried_result.cohort.visits.index:
            flask.abort(404)
        snapshot = FibreSceneBuilder(queried_result, bundle_index, selection).build_snapshot(visit_index)
        return snapshot, {"Content-Encoding": "deflate", "Content-Type": "application/msgpack"}

    @app.get("/<any(regions, features, subjects, all_features):name>.csv")
    def get_table(name: str) -> Any:
        queried_result = analyses.get_result(request.args)
        rankings = build_rankings(
            queried_result, update_selection(queried_result, get_selection_fields(), {})
        )
        tables = {ranking.name: ranking.build_export() for ranking in rankings}
        tables["all_features"] = queried_result.features
        return flask.Response(encode_csv(tables[name]), mimetype="text/csv")

    return app


def _create_base_app() -> flask.Flask:
    """Return an application with the security headers, error handler and static routes."""
    app = flask.Flask(__name__)
    # The host check blocks DNS rebinding. POST routes accept only JSON, which blocks cross-site forms.
    app.config["TRUSTED_HOSTS"] = [LOOPBACK_HOST, "localhost"]
    app.add_template_filter(format_cell)
    app.json.sort_keys = False  # type: ignore[attr-defined]

    @app.after_request
    def add_security_headers(response: flask.Response) -> flask.Response:
        response.headers.update(
            {"Content-Security-Policy": CONTENT_SECURITY_POLICY, "Cache-Control": "no-store"}
        )
        return response

    @app.errorhandler(InputError)
    def handle_input_error(error: InputError) -> Any:
        return {"error": str(error)}, 400

    @app.get("/vega.js")
    def get_vega_script() -> Any:
        return flask.Response(_build_vega_bundle(), mimetype="text/javascript")

    @app.get("/k3d/<name>")
    def get_k3d_asset(name: str) -> Any:
        return flask.send_from_directory(str(files("k3d") / "static"), name)

    @app.get("/charts.json")
    def get_chart_specs() -> Any:
        return yaml.safe_load(Path(__file__).with_name("charts.yaml").read_text(encoding="utf-8"))

    return app


@cache
def _build_vega_bundle() -> str:
    """Return Vega, Vega-Lite and vega-embed as one script, from the copies in vl-convert."""
    return vl_convert.javascript_bundle()  # type: ignore[call-arg]
