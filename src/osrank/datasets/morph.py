"""MORPH as shipped: a CSV table, and flat folders of photos."""

from datetime import datetime
from pathlib import Path

import numpy as np

from osrank.core.errors import OsrankError
from osrank.core.parts import IN_CONF
from osrank.core.records import Dataset, Drop, Sample
from osrank.datasets.labels import clean_paths
from osrank.datasets.photos import NameIndex, Photos, images_at, path_of, relocated
from osrank.datasets.samples import arrange, relative_keys
from osrank.datasets.settings import DateOrder
from osrank.files.cells import is_missing, plain_id, read_dates, read_numbers
from osrank.files.discovery import FileLocator, is_litter, list_files, require_folder
from osrank.files.names import base_name
from osrank.files.rows import is_workbook
from osrank.files.tables import find_headers, read_table

_REQUIRED = ("id_num", "doa", "race", "gender", "photo")
_RACES = {"b": "aa", "black": "aa", "w": "c", "white": "c"}
_GENDERS = {"m": "m", "male": "m", "f": "f", "female": "f"}
_OTHER = "other"


class Morph(Photos):
    kind: str = "morph"
    root: Path
    table: Path | None = IN_CONF
    date_order: DateOrder = IN_CONF

    def listed(self) -> Dataset:
        require_folder(self.root)
        table = read_table(self.table or _find_table(self.root), _REQUIRED)
        paths = clean_paths(table["photo"])
        keys, images = relative_keys(paths), images_at(paths, table.path.parent)
        moments = read_dates(table, "doa", self.date_order, witnesses=table.get("dob"))
        pictures = np.nan_to_num(read_numbers(table, "picture_num"), nan=-1).tolist()
        groups = map(_group, table["race"], table["gender"])
        samples, ages, drops = [], [], []
        for row, (number, group) in enumerate(zip(table["id_num"], groups, strict=True)):
            if is_missing(number) or is_missing(paths[row]):
                drops.append(Drop("row", table.where(row), "no id_num or no photo"))
                continue
            moment = moments[row]
            date = moment.date() if moment else None
            samples.append(Sample(keys[row], plain_id(number), images[row], group=group, date=date))
            ages.append((moment or datetime.min, pictures[row]))
        samples, repeats, notes = arrange(samples, ages)
        notes.insert(
            0, "A subject's most recent image has the latest doa, then the highest number."
        )
        if undated := sum(sample.date is None for sample in samples):
            notes.append(f"Rows with no date count as oldest: {undated}.")
        return Dataset(self.label, samples, drops + repeats, notes)

    def found(self, dataset: Dataset) -> Dataset:
        """Aligned copies rename the folder or the extension, so a unique stem will also do."""
        locator, folder = FileLocator(), self.root.absolute().as_posix()
        exact = {sample.key: locator.locate(path_of(sample)) for sample in dataset.samples}
        # Photos beside a table that lies elsewhere are not the copy that was asked for.
        exact = {key: path for key, path in exact.items() if path and path.startswith(f"{folder}/")}
        if exact:  # never mix two copies: they may be aligned differently
            return relocated(dataset, lambda sample: exact.get(sample.key), "file not found")
        names, _ = list_files(self.root)
        index = NameIndex(map(base_name, names))

        def by_stem(sample: Sample) -> str | None:
            found = index.find(base_name(sample.key))
            return None if found is None else f"{folder}/{names[found]}"

        return relocated(dataset, by_stem, "no one file of that name")


def _find_table(root: Path) -> Path:
    """The table under `root`. The release repeats it "with height and weight"."""
    files = [*root.glob("*.[cC][sS][vV]"), *root.glob("*/*.[cC][sS][vV]")]
    files = files or [file for file in [*root.glob("*"), *root.glob("*/*")] if is_workbook(file)]
    files = [f for f in files if not any(map(is_litter, f.relative_to(root).parts))]
    files = [f for f in files if "height" not in f.name.lower()] or files
    files = [f for f in files if "morph" in f.name.lower()] or files
    if len(files) > 1:
        files = [file for file in files if find_headers(file, _REQUIRED)]
    if len(files) != 1:
        found = " and ".join(sorted(file.name for file in files)) or "no MORPH table"
        raise OsrankError(f"{root} holds {found}; name the table with dataset.table=FILE")
    return files[0]


def _group(race: str, gender: str) -> str:
    """aam, aaf, cm or cf; `other` for any other race; empty where the row does not say."""
    if is_missing(race) or gender.lower() not in _GENDERS:
        return ""
    known = _RACES.get(race.lower())
    return known + _GENDERS[gender.lower()] if known else _OTHER
