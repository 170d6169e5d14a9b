"""The page's selection state. The browser stores it in the URL and sends it with each request."""

from dataclasses import asdict, replace
from typing import Annotated, Any, Literal

from pydantic import Field
from pydantic.dataclasses import dataclass

from ras.config.rules import STRICT
from ras.config.schema import validate_settings
from ras.explore.results import ExploreResult


@dataclass(frozen=True, config=STRICT)
class Selection:
    """The selected region, feature and visits, and the display options."""

    # Indices into the study, which a rerun does not change; -1 selects the default.
    region: int = -1
    feature: int = -1
    first: int = -1  # `first` and `second` are the two slots for compared visits
    second: int = -1
    next_slot: Literal["first", "second"] = "first"  # the slot that the next clicked subject replaces

    # The sort column of each ranking, with a leading "-" for descending order.
    regions_sort: str = "-auc"
    features_sort: str = "-saliency"
    subjects_sort: str = "-probability"
    matrix: Literal["correlation", "covariance"] = "correlation"

    # Options of the fibre scenes.
    measure: str = ""
    whole_brain: bool = False
    subtract_controls: bool = False
    log_scale: bool = False
    radius: Annotated[float, Field(gt=0, le=5)] = 0.5

    @property
    def compared_visits(self) -> dict[str, int]:
        """The visit index in each slot."""
        return {"first": self.first, "second": self.second}


def update_selection(result: ExploreResult, previous: dict[str, Any], changes: dict[str, Any]) -> Selection:
    """Apply `changes`, and replace each index that is not in `result` with its default.

    Args:
        result: The current analysis.
        previous: Fields of the previous `Selection`; empty on the first request.
        changes: New field values. The extra key `visit` is the index of a clicked visit.

    Raises:
        InputError: A field is unknown or has an invalid value.
    """
    field_changes = {key: value for key, value in changes.items() if key != "visit"}
    previous_feature = validate_settings(Selection, previous).feature  # a URL supplies it as text
    selection = validate_settings(Selection, previous | field_changes)
    if changes.get("visit") in result.cohort.visits.index:
        selection = _select_visit(result, selection, changes["visit"])

    regions = result.study.regions
    if not 0 <= selection.region < len(regions):
        selection = replace(selection, region=regions.index(result.best_region))
    features = result.get_region_features(regions[selection.region])
    if selection.feature not in features.index:
        selection = replace(selection, feature=int(features.index[0]))
    if selection.feature != previous_feature or selection.measure not in set(features["measure"]):
        selection = replace(selection, measure=features["measure"][selection.feature])
    return _fill_default_visits(result, selection)


def _select_visit(result: ExploreResult, selection: Selection, visit_index: int) -> Selection:
    """Put the visit in the slot that already holds its subject, or else in `next_slot`."""
    subject_by_visit = result.cohort.visits["subject"]
    same_subject_slots = (
        slot
        for slot, compared_index in selection.compared_visits.items()
        if subject_by_visit.get(compared_index) == subject_by_visit[visit_index]
    )
    slot = next(same_subject_slots, selection.next_slot)
    next_slot = "second" if slot == "first" else "first"
    return validate_settings(Selection, asdict(selection) | {slot: visit_index, "next_slot": next_slot})


def _fill_default_visits(result: ExploreResult, selection: Selection) -> Selection:
    """Default to the patient with the highest probability and the control with the lowest."""
    cohort_visits = result.cohort.visits.index
    if selection.first in cohort_visits and selection.second in cohort_visits:
        return selection
    subjects = result.rank_subjects(result.study.regions[selection.region])
    is_case = subjects["group"] == result.study.get_group_name(True)
    default_case = subjects.index[is_case][0]
    default_control = subjects[~is_case].sort_values("probability", kind="stable").index[0]  # NaN sorts last
    return replace(
        selection,
        first=selection.first if selection.first in cohort_visits else int(default_case),
        second=selection.second if selection.second in cohort_visits else int(default_control),
    )
