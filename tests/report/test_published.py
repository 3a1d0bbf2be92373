"""Bhatta et al.'s published figures: copied rightly, and shown only beside their like."""

import re

import pytest

from osrank.report import published_results as published
from osrank.report.blocks import Table
from osrank.report.build import build_report
from tests.report.reading import blocks, entries, table
from tests.report.sweeps import grid, save_sweep

THE_PAPERS = {"dataset": "morph", "group": "aam", "matcher": "adaface", "condition": "blur"}


def beside(found):
    return {
        p: round(100 * e.values["paper"], 2)
        for p, e in entries(found).items()
        if "paper" in e.values
    }


@pytest.mark.slow
def test_the_figures_are_the_papers(shared):
    text = (shared / "papers" / "in-or-out-of-gallery.txt").read_text()
    rows = re.findall(r"^(.*?)((?:\t\d\d\.\d\d)+)$", text, re.MULTILINE)
    ours = [*published.TABLE_1.values(), *published.TABLE_2.values(), *published.TABLE_3.values()]
    assert [tuple(map(float, figures.split())) for _, figures in rows] == ours
    groups = [group for _, group in (*published.TABLE_1, *published.TABLE_2)]
    assert [published.group_code(label) for label, _ in rows[:24]] == groups


def test_morph_stands_beside_tables_1_and_3(tmp_path):
    cells = grid(THE_PAPERS, matcher=["adaface", "facenet"], group=["CM", "aam"])
    report = build_report([save_sweep(tmp_path, cells, skills={"rank_mlp": 2, "median": 1})])
    assert list(beside(table(report, "table-1")).items()) == [
        (("facenet", "aam", "blur"), 69.97),
        (("facenet", "CM", "blur"), 70.27),
        (("adaface", "aam", "blur"), 97.47),
        (("adaface", "CM", "blur"), 96.45),
    ]
    assert list(beside(table(report, "table-3")).values()) == [83.28, 97.43]
    assert "equals their Table 1(d)" in table(report, "table-3").caption


def test_mfad_stands_beside_table_2(tmp_path):
    cell = {"dataset": "mfad", "group": "cf", "matcher": "arcface", "condition": "sunglasses"}
    report = build_report([save_sweep(tmp_path, [cell])])
    assert list(beside(table(report, "table-2")).values()) == [78.57]


@pytest.mark.parametrize(
    "change",
    [
        {"dataset": "lfw"},
        {"dataset.kind": "folders"},  # a folder that its owner named "morph"
        {"matcher": "onnx"},
        {"matcher.size": 18},
        {"matcher.tuned": "delta.safetensors"},
        {"group": "all"},
        {"condition": "jpeg"},
        {"condition.sigma": 3.0},
        {"protocol": "openset"},
        {"protocol.enrolled": 2},
        {"protocol.subject_share": 0.5},
        {"protocol.train_condition": "original"},
        {"mlp.features": "log"},
        {"trainer.max_epochs": 2},
        {"finetune": "bn"},
        {"simulated": True},
    ],
    ids=str,
)
def test_nothing_else_does(tmp_path, change):
    path = save_sweep(tmp_path, [THE_PAPERS | change], simulated="simulated" in change, subjects=20)
    assert not any(beside(found) for found in blocks(build_report([path]), Table))


@pytest.mark.parametrize(
    ("decider", "key", "papers", "other"),
    [("rank_mlp", "scorer.mlp.hidden", 16, 64), ("max_score", "threshold.rate", 1e-4, 0.01)],
)
def test_a_setting_in_the_deciders_own_config_counts(tmp_path, decider, key, papers, other):
    def is_beside(value):
        own = {"title": decider, "description": "", "tuned": False, "settings": {key: value}}
        traits = {"labelled": True, "protocol_title": "", "headline": "accuracy", "paths": []}
        traits["deciders"] = {decider: own}
        path = save_sweep(tmp_path / str(value), [THE_PAPERS], skills={decider: 2}, traits=traits)
        return any(beside(found) for found in blocks(build_report([path]), Table))

    assert is_beside(papers)
    assert not is_beside(other)
