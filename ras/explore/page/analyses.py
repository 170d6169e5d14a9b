"""The analyses that a server has run. Each request names its settings, so browser tabs are independent."""

import threading
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ras.config.explore import ExploreSettings
from ras.config.schema import validate_settings
from ras.errors import InputError
from ras.explore.page.state import RERUN_SETTINGS, PageRenderer
from ras.explore.results import ExploreResult, analyse_study
from ras.explore.streamlines import BundleIndex


class AnalysisCache:
    """One `PageRenderer` per combination of the `RERUN_SETTINGS`.

    In each method, `overrides` holds values of these settings, possibly as text; "" is None, and other
    keys are ignored. An absent setting has its value in the initial result.

    Attributes:
        completed_fraction: The progress of the running analysis, or of the latest one.
    """

    def __init__(self, initial_result: ExploreResult, bundle_index: BundleIndex | None) -> None:
        self._initial_result, self._bundle_index = initial_result, bundle_index
        self._renderers = {self._get_key(initial_result.settings): PageRenderer(initial_result, bundle_index)}
        self._analysis_lock = threading.Lock()
        self.completed_fraction = 0.0

    def run_analysis(self, overrides: Mapping[str, Any]) -> PageRenderer:
        """Return the renderer for `overrides`, and run the analysis first unless it is cached.

        Raises:
            InputError: A setting is invalid, or leaves too few subjects.
        """
        settings = self._resolve_settings(overrides)
        if (key := self._get_key(settings)) not in self._renderers:
            with self._analysis_lock:
                if key not in self._renderers:  # another tab may have run it in the meantime
                    self._set_progress(0.0)
                    result = analyse_study(self._initial_result.study, settings, self._set_progress)
                    self._renderers[key] = PageRenderer(result, self._bundle_index)
        return self._renderers[key]

    def get_result(self, overrides: Mapping[str, Any]) -> ExploreResult:
        """Return a cached result. GET routes use this, so that another site's link cannot start an analysis.

        Raises:
            InputError: A setting is invalid, or this server has not run the analysis.
        """
        if (key := self._get_key(self._resolve_settings(overrides))) not in self._renderers:
            raise InputError("this server has not run an analysis with these settings; reload the page")
        return self._renderers[key].result

    def _resolve_settings(self, overrides: Mapping[str, Any]) -> ExploreSettings:
        values = {
            name: None if value == "" else value
            for name, value in overrides.items()
            if name in RERUN_SETTINGS
        }
        return validate_settings(ExploreSettings, asdict(self._initial_result.settings) | values)

    def _set_progress(self, fraction: float) -> None:
        self.completed_fraction = fraction

    @staticmethod
    def _get_key(settings: ExploreSettings) -> tuple[Any, ...]:
        return tuple(getattr(settings, name) for name in RERUN_SETTINGS)
