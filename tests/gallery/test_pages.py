"""The pages of `identify --html` and `gallery check --html` in a browser, with drawn pictures."""

import base64
import datetime
import io
import re
import shutil
import stat
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from osrank import Gallery
from osrank.align import Face, NoAlign
from osrank.cli.pages import identify as identify_page
from osrank.cli.pages.check import write_check_page
from osrank.gallery.answers import Answers, SuspectPhoto, SuspectSubject
from osrank.matchers.settings import Onnx
from tests.browser import chromium_page
from tests.commands import in_process
from tests.fixtures.drawn import picture, write_manifest, write_onnx
from tests.gallery.people import face, names, objects, people, save

SIDE = 112
MARKUP = "<img src=x onerror=\"document.title='run'\"> {{ 7 * 7 }}"
AWKWARD = ["Pat  O'Neil; $(touch ran) `touch ran` *", "--strangers", "two\nlines\u202e", MARKUP]


def mixed(share):
    """A picture that is this much of p003, and otherwise of a visitor."""
    return np.uint8(share * picture("p003", 9) + (1 - share) * picture("visitor", 0))


def write(folder, **pictures):
    folder.mkdir(exist_ok=True)
    for name, pixels in pictures.items():
        Image.fromarray(pixels).save(folder / f"{name}.png")
    return folder


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    """Fifty drawn people, as among fewer their squares pass for paint.

    p000 has twelve photos, and p001 has a misfiled one of p002.
    """
    root = tmp_path_factory.mktemp("drawn")
    matcher = Onnx(weights=write_onnx(root / "squares.onnx"))
    made = Gallery(root / "staff", matcher=matcher, align=NoAlign())
    made.enrol(write_manifest(root / "photos", names(50), range(4)))
    made.enrol(*(picture("p000", number) for number in range(20, 28)), subject="p000")
    made.enrol(picture("p002", 7), subject="p001")
    return made


@pytest.fixture(scope="module")
def browser():
    with chromium_page() as page:
        yield page


@pytest.fixture
def show(browser, tmp_path):
    """Runs any command with --html, and opens a page that must be private and load nothing."""

    def opened(*command, width=1280, media="screen"):
        path, requests = tmp_path / "page.html", []
        if command:
            in_process(*command, "--html", path)
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        browser.set_viewport_size({"width": width, "height": 800})
        browser.emulate_media(media=media)
        browser.on("request", note := lambda request: requests.append(request.url))
        browser.goto(path.as_uri())
        browser.remove_listener("request", note)
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        assert browser.locator("script, [onerror], a[href]:not([href^='#'])").count() == 0
        return browser

    return opened


@pytest.fixture
def tiles(monkeypatch):
    """Each square of a grid that is not black is a face."""

    def crop(_, image, face):
        x, y = map(int, face.box[:2])
        return image[y : y + SIDE, x : x + SIDE]

    def find(self, image, landmarks=None):
        rows, columns = (range(0, size, SIDE) for size in image.shape[:2])
        faces = [Face((x, y, SIDE, SIDE)) for x in columns for y in rows]
        return [each for each in faces if crop(self, image, each).any()]

    monkeypatch.setattr(NoAlign, "find", find)
    monkeypatch.setattr(NoAlign, "crop", crop)


def group_photo():
    photo = np.zeros((2 * SIDE, 4 * SIDE, 3), np.uint8)
    for name, column, row in (("visitor", 0, 1), ("p004", 1, 0), ("p005", 3, 1)):
        photo[row * SIDE :, column * SIDE :][:SIDE, :SIDE] = picture(name, 9)
    return photo


def pixels_of(locator):
    """The pictures that these elements show, at the drawn size."""
    urls = locator.evaluate_all("all => all.map(each => getComputedStyle(each).backgroundImage)")
    files = (io.BytesIO(base64.b64decode(url.split(",")[1].rstrip('")'))) for url in urls)
    return [np.array(Image.open(file).resize((SIDE, SIDE)), float) for file in files]


def assert_shows(locator, *pictures):
    """In any order."""
    errors = [[np.abs(shown - each).mean() for each in pictures] for shown in pixels_of(locator)]
    assert sorted(np.argmin(errors, axis=1)) == list(range(len(pictures)))
    assert np.min(errors, axis=1).max() < 10


def test_a_near_miss_a_bare_match_and_an_overwhelming_one_look_different(drawn, show, tmp_path):
    shares = np.linspace(0, 1, 101)
    first = [each.subject for each in drawn.identify(*map(mixed, shares))].index("p003")
    probes = {"far": 1, "bare": shares[first], "miss": shares[first - 1], "stranger": 0}
    folder = write(tmp_path / "door", **{name: mixed(share) for name, share in probes.items()})
    answers = objects(in_process("identify", drawn.folder, folder, "--json").stdout)
    page, said, past = show("identify", drawn.folder, folder), {}, {}
    for name in probes:
        [answer] = (each for each in answers if each["probe"].endswith(f"{name}.png"))
        verdict = page.locator("article", has_text=f"{name}.png").locator(".verdict")
        verdict.scroll_into_view_if_needed()
        said[name] = verdict.inner_text()
        shown = re.search(r"Deciding score (\S+), .* of ([-.\d]+)\.", said[name]).groups()
        exact = answer["deciding_score"], answer["threshold"]
        assert tuple(map(float, shown)) == pytest.approx(exact, abs=1e-3)
        bar, line = (verdict.locator(each).bounding_box() for each in (".gauge i", ".threshold"))
        past[name] = 2 * (bar["x"] - line["x"]) + bar["width"]  # pixels right of the threshold
    assert past["stranger"] < -20 < past["miss"] < 0 <= past["bare"] < 20 < 60 < past["far"]
    assert ("near miss" in said["miss"], "bare match" in said["bare"]) == (True, True)
    assert ("far above" in said["far"], "bare match" in said["far"]) == (True, False)
    assert re.search(r"At most 0\.\d+% of strangers", said["far"])
    assert "An estimated" in said["stranger"]


def test_it_opens_with_the_search_its_counts_and_an_index(drawn, show, tiles, tmp_path):
    gallery = Gallery(shutil.copytree(drawn.folder, tmp_path / "staff"))
    gallery.enrol(*(picture("p006", number) for number in (5, 6, 7)), subject="alias")
    shown = {"a": "visitor", "b": "p006", "c": "p007", "d": "guest"}
    folder = write(tmp_path / "door", **{file: picture(name, 9) for file, name in shown.items()})
    write(folder, e=np.zeros((SIDE, SIDE, 3), np.uint8))
    (folder / "cut.png").write_bytes((folder / "a.png").read_bytes()[:60])
    (folder / f"{MARKUP}.txt").write_text("notes")
    days = [str(datetime.date.today())]
    page = show("identify", gallery.folder, folder, "--fpir", 0.02, "--decider", "cosine")
    header = page.inner_text("header")
    assert any(day in header for day in (*days, str(datetime.date.today())))
    for words in (str(gallery.folder), "51 subjects", "squares.onnx", "2% false-match", "cosine"):
        assert words in header
    counts = [" ".join(each.split()) for each in page.locator(".counts a").all_inner_texts()]
    assert counts[:3] == ["1 In the gallery", "1 Undecided", "2 Not in the gallery"]
    assert counts[3:] == ["1 No face", "1 Unreadable", "1 Skipped"]
    listed = page.locator("#index a").all_text_contents()
    assert listed[:2] == [f"{folder}/c.png", f"{folder}/b.png"]
    assert page.locator("article h3 bdi").all_text_contents() == listed
    assert page.inner_text(".skipped") == f"{folder}/{MARKUP}.txt (another kind of file)"
    terms = page.locator(".terms dt").all_inner_texts()
    assert {"Probe", "Deciding score", "Threshold", "Similarity", "Ranks"} <= set(terms)
    page.locator("#index .undecided a").click()
    assert "this doubt overrules it" in page.inner_text(":target")
    assert abs(page.locator(":target").bounding_box()["y"]) < 50


def test_a_group_photo_is_shown_once_with_its_faces_boxed(drawn, show, tiles, tmp_path):
    page = show("identify", drawn.folder, write(tmp_path / "door", group=group_photo()))
    assert (page.locator("article").count(), page.locator("img").count()) == (1, 1)
    for number, name, place in ((1, "visitor", (0, 1)), (2, "p004", (1, 0)), (3, "p005", (3, 1))):
        box = page.locator(".box", has_text=str(number))
        box.scroll_into_view_if_needed()
        inner, outer = box.bounding_box(), page.locator("img").bounding_box()
        found = inner["x"] - outer["x"], inner["y"] - outer["y"], inner["width"], inner["height"]
        assert np.divide(found, outer["width"] / 4) == pytest.approx((*place, 1, 1), abs=0.02)
        box.click()
        assert_shows(page.locator(":target .probe .face"), picture(name, 9))


@pytest.mark.parametrize("width", [390, 1280])
def test_the_probe_stays_beside_all_of_a_candidates_photos(drawn, show, tmp_path, width):
    folder = write(tmp_path / "door", one=picture("p000", 9), two=picture("p002", 7))
    page = show("identify", drawn.folder, folder, width=width)
    section = page.locator("article", has_text="one.png")
    enrolled = [picture("p000", number) for number in (*range(4), *range(20, 28))]
    assert_shows(section.locator(".nearest .face"), *enrolled)
    for summary in section.locator("summary").all():
        summary.click()
    for photo in (section.locator(f"{each} .face").last for each in (".nearest", "details")):
        photo.evaluate("each => each.scrollIntoView({block: 'center'})")
        probe, candidate = section.locator(".probe .face").bounding_box(), photo.bounding_box()
        assert 0 <= probe["y"] <= 800 - probe["height"]
        assert probe["x"] + probe["width"] < candidate["x"] <= width - candidate["width"]
        assert probe["width"] == candidate["width"] > 150
    assert page.evaluate("document.documentElement.scrollWidth") == width
    misfiled = page.locator("article", has_text="two.png").locator(".aside")
    assert_shows(misfiled.locator(".face"), picture("p002", 7))


def test_print_hides_no_row_and_no_photo(drawn, show, tmp_path):
    visitors = {f"v{number}": picture(f"visitor {number}", 0) for number in range(24)}
    command = "identify", drawn.folder, write(tmp_path / "door", **visitors), "--top", 2
    hidden = "all => all.filter(each => !each.checkVisibility()).length"
    page = show(*command)
    assert page.locator("#index li").evaluate_all(hidden) > 0
    page = show(width=688, media="print")  # A4, less its margins
    assert page.locator("#index li, figure .face, .gauge").evaluate_all(hidden) == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 688
    pictures = set(re.findall(r'class="face (p\d+)"', page.content()))
    assert page.pdf(format="A4").count(b"/DCTDecode") == len(pictures) > 24


def test_a_thousand_probes_stay_light_and_the_lead_keeps_its_photos(drawn, show, tmp_path):
    lead, *rest = drawn.identify(picture("p000", 9), picture("visitor", 0), pictures=True)
    answers = [replace(rest[0], probe=f"{number}.png") for number in range(999)] + [lead]
    path = tmp_path / "page.html"
    identify_page.write_identify_page(path, drawn, Answers(answers), 0.01, None)
    assert path.stat().st_size < 7e6  # as no picture is stored twice
    page = show()
    assert page.locator("#terms").bounding_box()["y"] < 1500
    page.locator("#index a").first.click()
    assert page.locator(":target figure .face").count() == 1 + sum(
        len(each.images) for each in lead.candidates
    )
    laid_out = "all => all.filter(e => e.checkVisibility({contentVisibilityAuto: true})).length"
    assert page.locator(".answer").evaluate_all(laid_out) < 20
    assert "1 of 4 photos shown" in page.locator("article").last.text_content()


def test_a_photo_that_was_enrolled_without_its_crop_is_listed_by_name(drawn, show, tmp_path):
    gallery = Gallery(shutil.copytree(drawn.folder, tmp_path / "staff"))
    gallery.enrol(
        write(tmp_path / "new", late=picture("p003", 8)), subject="p003", keep_crops=False
    )
    page = show("identify", gallery.folder, write(tmp_path / "door", one=picture("p003", 9)))
    assert page.locator(".nearest [role=img]").count() == 4
    assert "late.png" in page.locator(".nearest figure:has(.blank)").text_content()


def test_saved_vectors_and_a_small_gallery_get_a_page_too(show, tmp_path):
    gallery = Gallery(tmp_path / "g")
    gallery.enrol(people([*names(4), MARKUP]))
    page = show("identify", gallery.folder, save(tmp_path / "v.npz", people([MARKUP], [9])))
    assert "Extrapolated" in page.inner_text(".terms")
    assert f"In the gallery: {MARKUP}" in page.text_content(".verdict")
    assert "up to that are undecided" in page.text_content(".verdict")
    assert "No photo or subject is in doubt" in show("gallery", "check", gallery.folder).content()


def run_as_written(command, cwd):
    """Bash reads the command, and hands its words to osrank."""
    script = f"osrank() {{ printf '%s\\0' \"$@\"; }}\n{command}"
    words = subprocess.run(["bash", "-c", script], capture_output=True, check=True, cwd=cwd).stdout
    assert not (cwd / "ran").exists()
    done = in_process(*words.decode().split("\0")[:-1])
    assert done.returncode == 0, done.stderr


def commands_in(locator):
    """As a reader would copy them."""
    copy = "each => (getSelection().selectAllChildren(each), getSelection().toString())"
    locator.scroll_into_view_if_needed()
    return [each.evaluate(copy) for each in locator.locator("code").all()]


def test_the_check_shows_each_suspect_beside_its_rivals_with_a_repair(drawn, show, tmp_path):
    gallery = Gallery(shutil.copytree(drawn.folder, tmp_path / "our staff's"))
    gallery.enrol(*(picture("p006", number) for number in (5, 6, 7)), subject="alias")
    gallery.enrol(*(picture(name, n) for name in "xy" for n in range(2)), subject="both")
    gallery.enrol(strangers=[picture("p008", 8)])
    page = show("gallery", "check", gallery.folder, width=390)
    findings = misfiled, alias, both, stranger = page.locator(".finding:not(.poor_photos)").all()

    def album(*shown):
        return [picture(name, number) for name in shown for number in range(4)]

    for finding, suspects, rivals in [
        (misfiled, [picture("p002", 7)], album("p001", "p002")),
        (alias, [picture("p006", number) for number in (5, 6, 7)], album("p006")),
        (stranger, [picture("p008", 8)], album("p008")),
    ]:
        assert_shows(finding.locator(".probe .face"), *suspects)
        assert_shows(finding.locator(".probe + div .face"), *rivals)
    assert [each.locator(".face").count() for each in both.locator(".album").all()] == [2, 2]
    for finding in findings:
        run_as_written(commands_in(finding)[0], tmp_path)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    check = gallery.check()
    assert {each.kind for each in (*check.photos, *check.subjects)} <= {"poor_photos"}
    assert gallery.info().images == 200 + 8 + 2


@pytest.mark.parametrize(("folder", "name"), [*zip(AWKWARD[::-1], AWKWARD, strict=True)])
def test_a_repair_runs_as_written_whatever_the_names(gallery, show, tmp_path, folder, name):
    gallery = Gallery(shutil.copytree(gallery.folder, tmp_path / folder))
    gallery.enrol(*(face("p007", number) for number in (5, 6, 7)), subject=name)
    [doubt], page = gallery.check().subjects, show("gallery", "check", gallery.folder)
    assert page.title() == "Gallery check"
    commands = commands_in(page.locator(".finding"))
    run_as_written(commands[[doubt.subject, doubt.other].index(name)], tmp_path)
    assert [each.name for each in gallery.subjects()] == names(40)


def test_damaged_photos_are_shown_and_only_useless_ones_have_a_command(drawn, show, tmp_path):
    gallery = Gallery(shutil.copytree(drawn.folder, tmp_path / "staff"))
    image = gallery.images(["p009"])["p009"][0]
    check = replace(
        gallery.check(),
        photos=(SuspectPhoto("unreadable", image.name, image.image_id, "p009", None),),
        subjects=(
            SuspectSubject("no_readable_photo", "p010"),
            SuspectSubject("poor_photos", "p011"),
        ),
    )
    write_check_page(tmp_path / "page.html", gallery, check)
    findings = show().locator(".finding").all()
    assert [each.locator(".face").count() for each in findings] == [4, 4, 4]
    for command in [command for each in findings for command in commands_in(each)]:
        run_as_written(command, tmp_path)
    sizes = {each.name: each.images for each in gallery.subjects()}
    assert [sizes.get(name) for name in ("p009", "p010", "p011")] == [3, None, 4]
