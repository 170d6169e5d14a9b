import shutil

import numpy as np
import pytest

from ras import InputError
from ras.config.compose import compose_train_settings
from ras.ingest.cohort_reader import read_site
from ras.ingest.sites import resolve_site

ENV = ["env=physionet2012"]
STAY = """Time,Parameter,Value
00:00,RecordID,7
00:00,Height,-1
00:00,ICUType,3
00:30,HR,70
00:30,HR,81
25:15,BUN,12.5
"""
OUTCOMES = "RecordID,SAPS-I,SOFA,Length_of_stay,Survival,In-hospital_death\n7,6,1,5,-1,1\n8,6,1,5,-1,0\n"


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "set-a").mkdir()
    (tmp_path / "set-a" / "7.txt").write_text(STAY)
    (tmp_path / "set-a" / "8.txt").write_text("Time,Parameter,Value\n")
    (tmp_path / "Outcomes-a.txt").write_text(OUTCOMES)
    return tmp_path


def read_stays(directory, letter="a"):
    env = compose_train_settings([*ENV, f"env.data={directory}"]).env
    return env, read_site(resolve_site(env, "b") if letter == "b" else env, {}).cohort


def assert_expected_stays(directory):
    env, stays = read_stays(directory)
    rows = stays.records
    assert list(zip(np.array(env.columns)[rows.column], rows.time, rows.value, strict=True)) == [
        *(("ICUType", 0, value) for value in (0, 0, 1, 0)),
        ("HR", 0.5, 75.5),
        ("BUN", 25.25, 12.5),
    ]
    assert not rows.patient.any()
    assert stays.ids.tolist() == ["7", "8"]
    assert stays.labels[:, -1].tolist() == [1, 0]


@pytest.mark.parametrize("archive_format", [None, "gztar", "zip", "tar"])
def test_directories_and_archives_give_the_same_cohort(directory, archive_format):
    (directory / "set-a" / "._7.txt").write_bytes(b"\xff\x00")  # as macOS leaves them
    if archive_format:
        shutil.make_archive(str(directory / "set-a"), archive_format, directory, "set-a")
        shutil.rmtree(directory / "set-a")
    assert_expected_stays(directory)


@pytest.mark.parametrize(
    "transform",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", " , "),
        lambda text: text.upper(),
        lambda text: "An export, for review\n\n" + text.replace("\n", "\n\n,,\n"),
        lambda text: "\n".join('"' + line.replace(",", '","') + '"' for line in text.splitlines()),
        lambda text: "\n".join([text.splitlines()[0], *reversed(text.splitlines()[1:])]),
    ],
)
def test_format_variants_give_the_same_stays(directory, transform):
    (directory / "set-a" / "7.txt").write_bytes(transform(STAY).encode())
    (directory / "Outcomes-a.txt").write_bytes(transform(OUTCOMES).encode())
    assert_expected_stays(directory)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("noon,HR,70", "column Time: 'noon' is not a time"),
        ("01:75,HR,70", "column Time: '01:75' is not a time"),
        ("01:00,HR,high", "column Value: 'high' is not a number"),
        ("01:00,Temp,36,6", "has more cells than the header"),
        ('01:00,HR,"70', "opens a quote"),
        ("00:00,ICUType,9", "column Value: '9' is none of the `categories` of ICUType"),
    ],
)
def test_a_bad_row_is_named_by_file_and_row(directory, row, message):
    (directory / "set-a" / "8.txt").write_text(f"Time,Parameter,Value\n\n{row}\n")
    with pytest.raises(InputError, match=f"8.txt, row 3,? {message}"):
        read_stays(directory)


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        (OUTCOMES + "9,6,1,5,-1,0\n", "no file for patient 9"),
        (OUTCOMES + "7,6,1,5,-1,0\n", "row 2, column In-hospital_death: '1' contradicts .*row 4"),
        (OUTCOMES.replace("-1,0", "-1,2"), "row 3, column In-hospital_death: '2' is not 0 or 1"),
        ("<html>Not found</html>", "has no column RecordID"),
    ],
)
def test_outcomes_must_match_the_stays(directory, outcomes, message):
    (directory / "Outcomes-a.txt").write_text(outcomes)
    with pytest.raises(InputError, match=message):
        read_stays(directory)


def test_truncated_archive_is_rejected(directory):
    archive = directory / shutil.make_archive(str(directory / "set-a"), "gztar", directory, "set-a")
    shutil.rmtree(directory / "set-a")
    archive.write_bytes(archive.read_bytes()[:200])
    with pytest.raises(InputError, match="damaged or incomplete"):
        read_stays(directory)


def test_missing_files_say_what_to_download_and_where_to_put_it(directory):
    with pytest.raises(InputError, match=r"(?s)has no set-b and no Outcomes-b.txt.*physionet.org.*env.data="):
        read_stays(directory, "b")


@pytest.mark.parametrize(("letter", "deaths"), [("a", 554), ("b", 568)])
def test_the_published_sets_have_their_published_counts(shared_data, letter, deaths):
    _, stays = read_stays(shared_data / "physionet2012", letter)
    assert (len(stays), stays.labels[:, 0].sum()) == (4000, deaths)
