import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from builders import FAST_OVERRIDES

import ras
from ras.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    pytest.param(code, id=page.name)
    for page in PAGES
    if page.name != "tutorial.md"
    for code in re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_each_example_runs_and_prints_a_result(code, synthetic_run, tmp_path, monkeypatch, capsys):
    shutil.copytree(synthetic_run, tmp_path / "runs" / "first")
    monkeypatch.chdir(tmp_path)
    train = ras.train
    monkeypatch.setattr(
        ras, "train", lambda cohort, out, overrides=(): train(cohort, out, [*overrides, *FAST_OVERRIDES])
    )
    exec(code, {})
    assert re.search(r"\d\.\d", capsys.readouterr().out)


def test_the_tutorial_goes_from_an_export_to_a_plan(tmp_path, monkeypatch):
    """Its commands and its YAML file as they stand, but with overrides training."""
    monkeypatch.chdir(tmp_path)
    overrides = [
        *FAST_OVERRIDES,
        "fallback=null",
        "fallback_search.effort=3",
        "reference.updates=100",
        "predictor.updates=60",
    ]
    page = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    for kind, block in re.findall(r"```(sh|yaml)\n(.*?)```", page, re.DOTALL):
        if kind == "yaml":
            Path("clinic/clinic.yaml").write_text(block)
        for program, first, *rest in map(shlex.split, block.splitlines() if kind == "sh" else ()):
            if program == "python":
                subprocess.run([sys.executable, ROOT / first, *rest], check=True)
            else:
                assert main([first, *rest, *overrides * (first == "train")]) == 0
    plan = pd.read_csv("plan.csv", dtype={"patient": str}, parse_dates=["last_visit", "next_visit"])
    assert plan["patient"].tolist() == [f"{number:04}" for number in range(401, 407)]
    assert (plan["next_visit"] - plan["last_visit"]).dt.days.ge(60).all()
    assert plan["risk"].between(0, 1).all()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_exist(page):
    targets = re.findall(r"]\((?!https:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
