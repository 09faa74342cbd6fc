"""`sfumato serve --dry-run`, which plans the first picture and does not listen."""

import functools

import program
import pytest
import seeded
from seeded import tiny
from words import report, sfumato


@pytest.fixture
def plan(tmp_path):
    """It must not make the data folder."""
    data = tmp_path / "data"
    yield functools.partial(report, "serve", "--dry-run", "--threads", 1, "--data", data)
    assert not data.exists()


def test_the_memory_is_about_that_of_generate(plan):
    served = plan()
    drawn = program.report("starter", "", dry_run=True, threads=1)
    assert served == {
        "model": "starter",
        "width": drawn["width"],
        "height": drawn["height"],
        "peak_bytes": pytest.approx(drawn["peak_bytes"], rel=0.3),
    }


def test_without_json_it_prints_a_line(tmp_path):
    assert sfumato("serve", "--dry-run", "--data", tmp_path).stdout.startswith("starter, about ")


def test_the_model_is_the_one_that_would_be_selected(plan, library):
    assert plan("--models", library)["model"] == "base"


def test_a_picture_that_does_not_fit_is_reported_and_not_refused(plan):
    assert plan("--max-memory", "20M")["peak_bytes"] > 20 << 20


@pytest.mark.parametrize("name", ["SD1_INPAINT", "SD2_DEPTH", "SDXL_REFINER"])
def test_a_model_that_needs_a_picture_is_planned_with_one(plan, folder_of, name):
    assert plan("--model", folder_of(tiny(getattr(seeded, name))))["peak_bytes"] > 0
