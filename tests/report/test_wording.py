"""The report's sentences and titles."""

import re

import pytest

from osrank.report.blocks import Chart, Table
from osrank.report.build import build_report
from tests.report.reading import blocks, prose, table
from tests.report.sweeps import grid, save_sweep


@pytest.mark.parametrize(
    ("cell", "sentences"),
    [
        ({"matcher": "saved"}, "The face vectors were computed beforehand and read from a file."),
        (
            {"matcher": "saved", "dataset": "scores"},
            "The scores were computed beforehand and read from a file.",
        ),
        ({"matcher": "onnx"}, "The matcher is an ONNX model."),
        (
            {"matcher": "mine", "group": "cf", "condition": "blur", "finetune": "bn"},
            "The matcher is “mine”. The matcher was fine-tuned on the gallery, with finetune=bn. "
            "All subjects belong to the group “cf”. "
            "All probes were searched under the condition “blur”.",
        ),
    ],
)
def test_what_holds_throughout_is_said_in_sentences(tmp_path, cell, sentences):
    scope = blocks(build_report([save_sweep(tmp_path, [cell], subjects=20)]), str)[0]
    assert scope.endswith(f"The figures come from one seed. {sentences}")


def test_a_run_without_a_name_is_titled_by_its_date(tmp_path):
    names = ["2026-03-07_09-05-41_004217", "2026-03-07_09-05-59_731100"]
    paths = [save_sweep(tmp_path / name, name=name, subjects=20) for name in names]
    assert build_report(paths[:1]).title == "Run of 7 March 2026 at 09:05"
    assert table(build_report(paths), "comparison").heads[:2] == [
        "Run of 7 March 2026 at 09:05 (1)",
        "Run of 7 March 2026 at 09:05 (2)",
    ]


@pytest.mark.parametrize(
    ("dataset", "name"), [("lfw", "LFW"), ("simulated", "simulated data"), ("x", "the dataset “x”")]
)
def test_a_dataset_is_named_as_in_a_sentence(tmp_path, dataset, name):
    report = build_report([save_sweep(tmp_path, [{"dataset": dataset}], subjects=20)])
    assert report.chapters[0].sections[0].title == f"Bhatta et al.'s in-or-out protocol on {name}"


def test_the_winner_of_each_setup_is_named(tmp_path):
    skills = {"original": {"nac": 6, "mean": 1}, "blur": {"nac": 1, "mean": 6}}
    skills["jpeg"] = {"nac": 9, "mean": 9}
    save_sweep(tmp_path, grid(condition=list(skills)), skills=lambda s: skills[s["condition"]])
    assert (
        "NAC is clearly best for “original” and Mean classifier for “blur”. "
        "No decider is clearly best for “jpeg”."
    ) in prose(build_report([tmp_path]))


def test_a_papers_exhibit_is_cited_by_author_and_never_in_a_title(tmp_path):
    cells = grid({"matcher": "saved"}, protocol=["inout", "fewshot"], protocol__enrolled=[2, 3])
    cells += grid({"matcher": "saved"}, condition=["blur"], protocol__enrolled=[2])
    report = build_report([save_sweep(tmp_path, cells, extra={"rank_mlp": {"intra_class": 9.0}})])
    exhibits = blocks(report, Table | Chart)
    sections = [section for chapter in report.chapters for section in chapter.sections]
    assert not [e.title for e in (*exhibits, *sections) if re.search("Table|Figure|saved", e.title)]
    texts = [*blocks(report, str), *(exhibit.caption for exhibit in exhibits)]
    citing = [text for text in texts if re.search(r"(Table|Figure) [\dIV]", text)]
    assert len(citing) >= 6
    assert all(re.search("(Bhatta|Park) et al", text) for text in citing)
