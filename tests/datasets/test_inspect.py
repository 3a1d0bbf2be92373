import pytest

from osrank.cli.main import main
from tests.commands import assert_refused, in_process, osrank
from tests.datasets import vector_layouts
from tests.datasets.layouts import lines, photo, write


@pytest.fixture
def inspect(capsys):
    def inspect(*arguments):
        assert main(["inspect", *arguments]) == 0
        return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]

    return inspect


@pytest.fixture
def study(tmp_path):
    """Ann's probe shares a day; Bo has one photo twice; Cy's third is cut and Di's is missing."""
    days = {"Ann,CF": (1, 2, 2), "Bo,CF": (1, 2, 3), "Cy,CM": (1, 2, 3, 4), "Di,CM": (1, 2, 3)}
    rows = []
    for person, own in days.items():
        for number, day in enumerate(own):
            write(tmp_path / f"{person[:2]}{number}.png", photo(person, number))
            rows.append(f"{person[:2]}{number}.png,{person},2020-01-0{day}")
    write(tmp_path / "Bo2.png", photo("Bo,CF", 0))
    write(tmp_path / "Cy2.png", photo(1)[:80])
    (tmp_path / "Di2.png").unlink()
    path = write(tmp_path / "faces.csv", lines("path,who,group,date", *rows))
    return "dataset=manifest", f"dataset.path={path}", "dataset.columns.subject=who"


def test_groups_duplicates_and_drops_are_counted(inspect, study):
    shown = inspect(*study, "protocol.enrolled=2")
    assert shown[2:6] == [
        "group subjects images eligible same-day probes",
        "cf 2 5 1 1",
        "cm 2 5 1 0",
        "all 4 10 2 1",
    ]
    assert shown[8:16] == [
        "Duplicates: 1",
        "Dropped: 3",
        *("1 x image: damaged or truncated image", "Cy2.png"),
        *("1 x image: duplicate within a subject", "Bo2.png"),
        *("1 x image: file not found", "Di2.png"),
    ]


def test_a_quick_look_at_one_group_opens_no_image(inspect, study):
    shown = inspect(*study, "protocol.enrolled=2", "group=CF", "--quick")
    assert shown[3:5] == ["cf 2 6 2 1", ""]
    assert "Duplicates: not sought" in shown


def test_vectors_and_simulated_data_say_what_they_are(inspect, tmp_path):
    vector_layouts.conditions(tmp_path)
    shown = inspect("dataset=embeddings", f"dataset.path={tmp_path}")
    assert shown[0] == "Dataset embeddings: saved vectors of width 12, for original, blur"
    assert shown[3] == "all 3 9 0"
    shown = inspect("dataset=simulated_mfad", "dataset.scale=0.1")
    assert shown[0] == "Dataset simulated_mfad: simulated vectors"
    assert "Conditions: original 500, sunglasses 100" in shown


def test_names_cannot_steer_the_terminal(inspect, tmp_path):
    write(tmp_path / "Ann" / "1.png", photo(1))
    for number in range(5):
        write(tmp_path / "Ann" / f"{number}\x1b[2J.txt", "")
    folders = "dataset=folders", f"dataset.root={tmp_path}"
    assert r"Ann/4\x1b[2J.txt" not in inspect(*folders)
    assert r"Ann/4\x1b[2J.txt" in inspect(*folders, "--all")


def test_too_large_a_simulation_is_refused_with_the_limit():
    done = in_process("inspect", "dataset.scale=400", "dataset.dimension=4096")
    assert_refused(done, "18,000,000 simulated images", "is 625,000", "lower dataset.scale")


def test_a_missing_folder_gives_one_line(tmp_path):
    done = osrank("inspect", "dataset=morph", f"dataset.root={tmp_path / 'gone'}")
    assert_refused(done, "gone", "does not exist")
