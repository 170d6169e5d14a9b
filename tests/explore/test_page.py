import socket
import zlib

import msgpack
import numpy as np
import pytest
from explore_builders import FAST_SETTINGS, make_profiles, make_subjects, write_bundle

from ras.errors import InputError
from ras.explore import explore
from ras.explore.page.fibre_scene import FibreSceneBuilder
from ras.explore.page.layouts import order_by_community
from ras.explore.page.selection import update_selection
from ras.explore.page.server import create_app
from ras.explore.streamlines import POINTS_PER_STREAMLINE, BundleIndex, read_bundle

HTML_INJECTION = "<img src=x onerror=alert(1)>'\"{{7*7}}"
VERTICAL_STREAMLINE = [[0, 0, 0], [0, 0, 1], [0, 0, 39]]


@pytest.fixture(scope="module")
def result():
    subjects = make_subjects().replace({"s05": f"s05 {HTML_INJECTION}", "well": f"well {HTML_INJECTION}"})
    profiles = make_profiles(
        subjects, visit_count=2, tracts=["Left Arc", "Right Arc", HTML_INJECTION, "Stem"]
    )
    return explore(
        subjects, profiles.rename(columns={"md": f"md {HTML_INJECTION}"}), case="ill", **FAST_SETTINGS
    )


@pytest.fixture(scope="module")
def bundle_index(result, tmp_path_factory):
    directory = tmp_path_factory.mktemp("bundles")
    for name in ("Stem.tck", "left_arc.trk", "sub-s01/Stem.trk", "s01/2/Stem.tck"):
        write_bundle(directory / name, [VERTICAL_STREAMLINE])
    (directory / "Right_Arc.tck").write_text("corrupt")
    return BundleIndex(directory, result.study.regions)


def test_bundle_precedence_is_visit_then_subject_then_template(bundle_index, result, tmp_path):
    bundles = [
        bundle_index.find_bundle(subject, visit, "Stem")
        for subject, visit in (("s01", "2"), ("s01", "1"), ("s02", "2"))
    ]
    assert [(bundle.path.parent.name[:7], bundle.is_subject_specific) for bundle in bundles] == [
        ("2", True),
        ("sub-s01", True),
        ("bundles", False),
    ]
    with pytest.raises(InputError, match="named after a region"):
        BundleIndex(tmp_path, result.study.regions)


@pytest.mark.parametrize("name", ["a.tck", "a.trk"])
def test_streamlines_are_resampled_evenly_and_oriented_with_the_majority(name, tmp_path):
    write_bundle(tmp_path / name, [VERTICAL_STREAMLINE[::-1], VERTICAL_STREAMLINE, VERTICAL_STREAMLINE])
    assert read_bundle(tmp_path / name)[:, :, 2] == pytest.approx(
        np.tile(np.arange(POINTS_PER_STREAMLINE), (3, 1)), abs=1e-4
    )


def test_fibre_colour_scale_is_shared_and_can_subtract_the_control_mean(result, bundle_index):
    def make_builder(**changes):
        return FibreSceneBuilder(result, bundle_index, update_selection(result, {}, changes))

    absolute, difference = make_builder(), make_builder(subtract_controls=True)
    assert absolute.colour_norm.vmin == make_builder(first=6, second=8).colour_norm.vmin
    assert difference.colour_norm.vmin == -difference.colour_norm.vmax
    assert difference.values[~result.cohort.visits["is_case"]].mean().tolist() == pytest.approx([0] * 4)
    red, _, blue = np.array(
        [list(int(colour).to_bytes(3)) for colour in difference.compute_point_colours(2, "Stem")]
    ).T
    assert blue[0] > red[0] + 50  # this patient's fa is low where the tract begins
    low, _, middle, _, high = make_builder(log_scale=True).build_legend()[1]
    assert middle == pytest.approx((low * high) ** 0.5)
    scene = msgpack.unpackb(zlib.decompress(make_builder(radius=1.5).build_snapshot(2)))
    assert (scene["plot"]["renderer"], [(lines["shader"], lines["width"]) for lines in scene["objects"]]) == (
        "advanced",
        [("mesh", 1.5)],
    )


def test_correlated_features_are_ordered_adjacently():
    correlation = np.full((4, 4), 0.1)
    correlation[[0, 2, 1, 3], [2, 0, 3, 1]] = [0.9, 0.9, -0.8, -0.8]
    assert order_by_community(correlation) == [0, 2, 1, 3]


def test_click_replaces_the_older_subject_or_switches_its_visit(result):
    selection, history = update_selection(result, {}, {"first": 0, "second": 2}), []
    for visit in (4, 6, 7, 8):
        selection = update_selection(result, vars(selection), {"visit": visit})
        history.append((selection.first, selection.second))
    assert history == [(4, 2), (4, 6), (4, 7), (8, 7)]


def test_chart_datasets_match_the_result(result, bundle_index):
    client = create_app(result, bundle_index).test_client()
    state = client.post(
        "/state", json={"settings": {}, "selection": {}, "changes": {"first": 2, "second": 0}}
    ).json
    charts, feature = state["charts"], result.study.values[:, state["selection"]["feature"]]
    assert [row["count"] for row in charts["confusion"]["rows"]] == [12, 0, 0, 12]
    assert sum(row["y"] for row in charts["histogram"]["rows"]) == 24
    assert [row["y"] for row in charts["timeline"]["rows"]] == pytest.approx(feature[:4])
    controls = feature[~result.study.visits["is_case"]].reshape(12, 2).mean(axis=1)
    assert charts["timeline"]["rows"][0]["high"] == pytest.approx(controls.mean() + controls.std(ddof=1))
    assert {(row["name"], row["position"]) for row in charts["matrices"]["rows"]} == {
        (row["name"], row["position"]) for row in charts["parallel"]["axes"]
    }
    assert "(ill): the subject&#39;s own streamlines" in state["html"]
    assert "template anatomy" in state["html"]
    whole_brain_state = client.post(
        "/state", json={"settings": {}, "selection": {}, "changes": {"whole_brain": True}}
    ).json
    assert "Right_Arc.tck cannot be read" in whole_brain_state["html"]


def test_server_rejects_foreign_hosts_and_non_json_posts(result):
    client = create_app(result, None).test_client()
    assert client.get("/regions.csv").text.splitlines()[1].startswith("Stem,1,")
    assert client.get("/regions.csv", headers={"Host": "other.test"}).status_code == 400
    assert client.post("/rerun", data="{}", content_type="text/plain").status_code == 415


def test_port_in_use_is_rejected_before_reading_the_tables():
    with socket.create_server(("127.0.0.1", 0)) as listener, pytest.raises(InputError, match="is in use"):
        explore("not read.csv", "not read.csv", serve=True, port=listener.getsockname()[1])


def test_get_request_does_not_start_an_analysis(result):
    client = create_app(result, None).test_client()
    assert "has not run an analysis" in client.get("/subjects.csv?seed=5").json["error"]
    assert client.post("/rerun", json={"seed": "5"}).status_code == 200
    assert client.get("/subjects.csv?seed=5").text != client.get("/subjects.csv").text


def explore_with_missing_visits(is_missing):
    """Analyse two visits per subject; Stem is NaN where `is_missing(subject index, visit)`."""
    subjects = make_subjects()
    profiles = make_profiles(subjects, visit_count=2, tracts=["Arc", "Stem"])
    missing_rows = is_missing(profiles["id"].str[1:].astype(int), profiles["visit"])
    profiles.loc[missing_rows & (profiles["tractID"] == "Stem"), ["fa", "md"]] = np.nan
    return explore(subjects, profiles, case="ill", **FAST_SETTINGS)


def test_subject_probability_ignores_unmeasured_visits():
    result = explore_with_missing_visits(
        lambda subject, visit: (subject == 0) | ((subject < 9) & (visit == 2))
    )
    tables = result.build_tables()
    subjects, visits = tables["subjects"].set_index("subject").sort_index(), tables["visits"]
    assert result.best_region == "Stem"
    assert (visits["predicted"] == "not measured").sum() == visits["probability"].isna().sum() == 10
    assert subjects["probability"].tolist() == pytest.approx(
        visits.groupby("subject")["probability"].mean().tolist(), nan_ok=True
    )
    assert subjects.index[subjects["nested_probability"].isna()].tolist() == ["s00"]
    assert result.regions["auc"][0] > 0.9


@pytest.mark.parametrize("measured_count", [0, 1, 2])
def test_page_renders_a_region_that_few_cohort_visits_have(measured_count):
    result = explore_with_missing_visits(lambda subject, visit: (subject > measured_count + 1) | (visit == 2))
    request = {"settings": {"min_age": "41"}, "selection": {}, "changes": {"region": 1}}  # excludes s00, s01
    state = create_app(result, None).test_client().post("/state", json=request).json
    assert len(state["charts"]["tsne"]["rows"]) == measured_count
    assert f"not measured in {22 - measured_count} of 22 subjects" in state["html"]
