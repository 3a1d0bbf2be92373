"""IJB-C in InsightFace's package: loose crops, their landmarks, and NIST's 1:N lists."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from osrank.core.errors import OsrankError
from osrank.core.records import Dataset, Drop, Sample
from osrank.datasets.labels import POINTS, Role, clean_paths, read_landmarks
from osrank.datasets.photos import with_files_found
from osrank.datasets.samples import BY_NAME, arrange
from osrank.datasets.settings import Reader
from osrank.files.cells import plain_id
from osrank.files.discovery import require_folder
from osrank.files.images import FileImage
from osrank.files.names import parent_name
from osrank.files.tables import read_table, read_table_or_list

LISTS = {
    "G1": "ijbc_1N_gallery_G1.csv",
    "G2": "ijbc_1N_gallery_G2.csv",
    "probe": "ijbc_1N_probe_mixed.csv",
}
FACES = "ijbc_face_tid_mid.txt"
LANDMARKS = "ijbc_name_5pts_score.txt"
_ROLES: dict[str, Role] = {"img": "gallery", "frames": "probe"}


class Ijbc(Reader):
    kind: str = "ijbc"
    root: Path

    def read(self) -> Dataset:
        require_folder(root := self.root)
        if not (root / "meta").is_dir() and (root / "IJBC").is_dir():
            root = root / "IJBC"
        return with_files_found(read_meta(root / "meta", self.label, root / "loose_crop")[0])


@dataclass
class _Template:
    subject: str
    roles: defaultdict[str, set[Role]] = field(default_factory=lambda: defaultdict(set))

    def role(self, media: str) -> Role:
        """Stills are for the gallery and frames are probes, where the list tells them apart."""
        roles = self.roles.get(media) or set().union(*self.roles.values())
        return next(iter(roles)) if len(roles) == 1 else ""


def read_meta(meta: Path, name: str, photos: Path | None = None) -> tuple[Dataset, int]:
    """The samples and the number of faces listed. Without `photos`, samples are vectors' rows."""
    require_folder(meta)
    templates, lists = _read_lists(meta)
    faces = read_table_or_list(meta / FACES, ["name", "template", "media"])
    names = clean_paths(faces["name"])
    points = _read_points(meta / LANDMARKS) if photos else {}
    folder = photos.absolute().as_posix() if photos else None
    samples, drops = [], []
    uses = Counter[str]()
    ids = zip(map(plain_id, faces["template"]), map(plain_id, faces["media"]), strict=True)
    for row, (key, (template, media)) in enumerate(zip(names, ids, strict=True)):
        if template not in templates:
            drops.append(Drop("row", key, "template is in no 1:N list"))
            continue
        uses[key] += 1  # templates may share a file, and each keeps it
        samples.append(
            Sample(
                key if uses[key] == 1 else f"{key}#{uses[key]}",
                templates[template].subject,
                image=FileImage(f"{folder}/{key}") if folder else None,
                row=-1 if folder else row,
                role=templates[template].role(media),
                landmarks=points.get(key),
                template=template,
                media=media,
            )
        )
    samples, repeats, _ = arrange(samples)
    notes = [BY_NAME]
    if unsure := sum(not sample.role for sample in samples):
        notes.append(f"Images that the lists show as neither a still nor a frame: {unsure}.")
    return Dataset(name, samples, drops + repeats, notes, template_lists=lists), len(faces)


def _read_lists(meta: Path) -> tuple[dict[str, _Template], dict[str, frozenset[str]]]:
    templates: dict[str, _Template] = {}
    lists = {}
    for name, file in LISTS.items():
        if not (meta / file).is_file():
            raise OsrankError(
                f"{meta} lacks {file}, which names the subjects; "
                "add the 1:N lists from InsightFace's separate 'updated meta' download"
            )
        table = read_table(meta / file, ["template_id", "subject_id"])
        ids = [plain_id(cell) for cell in table["template_id"]]
        files, media = clean_paths(table.get("filename")), table.get("sighting_id")
        for row, (id_, subject) in enumerate(zip(ids, table["subject_id"], strict=True)):
            template = templates.get(id_) or templates.setdefault(id_, _Template(plain_id(subject)))
            if not id_ or not subject or template.subject != plain_id(subject):
                raise OsrankError(
                    f"{table.where(row)}: template {id_!r} must have exactly one subject; "
                    "restore the list as it was shipped"
                )
            template.roles[plain_id(media[row])].add(
                _ROLES.get(parent_name(files[row].lower()), "")
            )
        lists[name] = frozenset(ids)
    return templates, lists


def _read_points(path: Path) -> dict[str, tuple[float, ...] | None]:
    table = read_table_or_list(path, ["name", *POINTS])
    return dict(zip(clean_paths(table["name"]), read_landmarks(table), strict=True))
