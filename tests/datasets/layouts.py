"""Small datasets written in each real layout. All show the same people in the same photos."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

from osrank import datasets as kinds

MAGIC = struct.pack("<I", 0xCED7230A)
SUBJECTS = ("2", "10", "31")  # natural order, which is not the order of text
NUMBERS = (1, 2, 10)
PHOTOS = [(subject, number) for subject in SUBJECTS for number in NUMBERS]
SHUFFLED = [PHOTOS[index] for index in (5, 0, 8, 3, 2, 7, 1, 6, 4)]
POINT_NAMES = "x1,y1,x2,y2,x3,y3,x4,y4,x5,y5"


def photo(*name):
    """A small image that depends on `name` alone."""
    pixels = np.random.default_rng(zlib.crc32(repr(name).encode())).integers(0, 256, (8, 8, 3))
    encoded = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(encoded, "PNG")
    return encoded.getvalue()


def vector(*name):
    return np.random.default_rng(zlib.crc32(repr(name).encode())).normal(size=12).astype("f4")


def points(number, separator=","):
    return separator.join(str(number + 0.5 + index) for index in range(10))


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def workbook(path, **sheets):
    """Write an .xlsx file with these rows on each sheet."""
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def lines(*rows):
    return "".join(f"{row}\n" for row in rows)


def record(label, body, key=0):
    """One record as MXNet writes it, split wherever the payload holds the magic."""
    extra = label if isinstance(label, list) else []
    payload = struct.pack("<IfQQ", len(extra), 0 if extra else label, key, 0)
    payload += struct.pack(f"<{len(extra)}f", *extra) + body
    cuts = [at for at in range(0, len(payload), 4) if payload[at : at + 4] == MAGIC]
    parts = [payload[a + 4 : b] for a, b in zip([-4, *cuts], [*cuts, None], strict=True)]
    kinds_ = [1, *[2] * (len(parts) - 2), 3] if cuts else [0]
    return b"".join(
        MAGIC + struct.pack("<I", kind << 29 | len(part)) + part + bytes(-len(part) % 4)
        for kind, part in zip(kinds_, parts, strict=True)
    )


def write_records(root, records):
    """`records` maps keys to encoded records, in the order of writing."""
    offsets = np.cumsum([0, *map(len, records.values())])
    write(
        root / "train.idx", lines(*(f"{k}\t{at}" for k, at in zip(records, offsets, strict=False)))
    )
    write(root / "train.rec", b"".join(records.values()))
    return kinds.Casia(root=root)


def folders(root):
    for subject, number in SHUFFLED:
        write(root / subject / f"{number}.jpg", photo(subject, number))
    return kinds.Folders(root=root)


def manifest(root):
    folders(root / "images")
    rows = (f"images/{subject}/{number}.jpg,{subject}" for subject, number in SHUFFLED)
    return kinds.Manifest(path=write(root / "faces.csv", lines("path,subject", *rows)))


def mfad(root):
    return kinds.Reader.option("mfad", path=manifest(root).path)


def morph(root):
    rows = []
    for subject, number in SHUFFLED:
        name = f"Album2/{subject:0>6}_{number:02}M34.JPG"
        write(root / name, photo(subject, number))
        rows.append(
            f"{subject},{number},02/23/1970,05/{number:02}/2004,B,M,NULL,34,NULL,NULL,{name}"
        )
    header = "id_num,picture_num,dob,doa,race,gender,facial_hair,age,age_diff,glasses,photo"
    write(root / "morph_2008_nonCommercial.csv", lines(header, *rows))
    return kinds.Morph(root=root)


def casia_folders(root):
    return kinds.Casia(root=folders(root).root)


def casia_indexed(root):
    records = {k: record([int(s), 0], photo(s, n), k) for k, (s, n) in enumerate(PHOTOS, 1)}
    records |= {10 + index: record([1 + 3 * index, 4 + 3 * index], b"") for index in range(3)}
    return write_records(root, records | {0: record([10, 13], b"")})


def casia_plain(root):
    return write_records(root, {k: record(int(s), photo(s, n)) for k, (s, n) in enumerate(PHOTOS)})


def lfw(root):
    for subject, number in SHUFFLED:
        write(root / "lfw" / subject / f"{subject}_{number:04}.jpg", photo(subject, number))
    return kinds.Lfw(root=root)


def lfw_flat(root):
    for subject, number in SHUFFLED:
        write(root / f"{subject}_{number:04}.jpg", photo(subject, number))
    return kinds.Lfw(root=root)


def ijbc(root):
    """Photo 1 is a gallery template. Photos 2, a still, and 10, a frame, are a probe template."""
    header = "TEMPLATE_ID,SUBJECT_ID,FILENAME,SIGHTING_ID,FACE_X,FACE_Y,FACE_WIDTH,FACE_HEIGHT"
    lists, faces, marks = {"gallery_G1": [], "gallery_G2": [], "probe_mixed": []}, [], []
    for crop, (subject, number) in enumerate(PHOTOS, 1):
        write(root / "loose_crop" / f"{crop}.jpg", photo(subject, number))
        template, media = int(subject) + 20000 * (number > 1), 500 + crop
        name = "probe_mixed" if number > 1 else "gallery_G2" if subject == "31" else "gallery_G1"
        source = f"frames/{900 + crop}.png" if number == 10 else f"img/{900 + crop}.jpg"
        lists[name].append(f"{template},{subject},{source},{media},1,2,30,40")
        faces.append(f"{crop}.jpg {template} {media}")
        marks.append(f"{crop}.jpg {points(crop, ' ')} 0.998")
    for name, rows in lists.items():
        write(root / "meta" / f"ijbc_1N_{name}.csv", lines(header, *rows))
    write(root / "meta" / "ijbc_face_tid_mid.txt", lines(*faces))
    write(root / "meta" / "ijbc_name_5pts_score.txt", lines(*marks))
    return kinds.Ijbc(root=root)


def img2pose(root):
    for subject, number in SHUFFLED:
        several = number == 2
        write(root / "crops" / subject / f"{number}{'_0' * several}.jpg", photo(subject, number))
        if several:
            write(root / "crops" / subject / f"{number}_1.jpg", photo("a bystander"))
    rows = (f"gone/{subject}/{number}.jpg,{subject}" for subject, number in SHUFFLED)
    path = write(root / "faces.csv", lines("path,subject", *rows))
    return kinds.Manifest(path=path, crops=root / "crops")


PHOTO_LAYOUTS = [
    *(folders, manifest, mfad, morph, casia_folders, casia_indexed, casia_plain),
    *(lfw, lfw_flat, ijbc, img2pose),
]
