"""The same vectors, saved in each form that other tools write."""

import numpy as np

from osrank.datasets import Embeddings
from tests.datasets.layouts import PHOTOS, SHUFFLED, ijbc, lines, vector, workbook, write

MATRIX = np.stack([vector(*name) for name in SHUFFLED])
KEYS = [f"{subject}/{number}.jpg" for subject, number in SHUFFLED]
OWNERS = [subject for subject, _ in SHUFFLED]


def npz(root, name="faces.npz", **arrays):
    np.savez(root / name, **({"embedding": MATRIX, "key": KEYS, "subject": OWNERS} | arrays))
    return Embeddings(path=root / name)


def conditions(root):
    npz(root, "original.npz")
    npz(root, "blur.npz", embedding=2 * MATRIX[::-1], key=KEYS[::-1], subject=OWNERS[::-1])
    return Embeddings(path=root)


def deepface(root):
    np.savez(
        root / "faces.npz",
        embedding=np.vstack([MATRIX, np.zeros(12)]),
        identity=[f"C:\\db\\{key}".replace("/", "\\") for key in [*KEYS, "2/none.jpg"]],
        has_embedding=[True] * 9 + [False],
        extra=np.array([{}] * 10),
    )
    return Embeddings(path=root / "faces.npz")


def insightface(root):
    matrix = np.stack([vector(*name) for name in PHOTOS])
    np.savez(root / "faces.npz", embs=matrix, embs_f=matrix + 1)
    return Embeddings(path=root / "faces.npz", labels=ijbc(root).root / "meta")


def face_ue(root):
    np.savez(root / "faces.npz", embs=MATRIX, unc=np.ones((9, 1)))
    return Embeddings(path=root / "faces.npz", labels=write(root / "list.txt", lines(*KEYS)))


def npy_per_image(root):
    for index, (subject, number) in enumerate(SHUFFLED):
        (root / subject).mkdir(exist_ok=True)
        np.save(root / subject / f"{number}.npy", MATRIX[index : index + 1])
    return Embeddings(path=root)


def notre_dame(root):
    (root / "aam").mkdir()
    for row, (subject, number) in zip(MATRIX, SHUFFLED, strict=True):
        np.save(root / "aam" / f"{subject}_{number:02}M34.npy", row)
    return Embeddings(path=root)


def matrix_and_list(root):
    np.save(root / "faces.npy", MATRIX)
    write(root / "faces.txt", lines(*(f"all photos/{s}-{n}.jpg {s}" for s, n in SHUFFLED)))
    return Embeddings(path=root / "faces.npy")


def saved_by_torch(root, value):
    import torch

    torch.save(value(torch.from_numpy(MATRIX)), root / "faces.pt")
    return Embeddings(path=root / "faces.pt")


def pt_tensor(root):
    write(root / "faces.csv", lines("File,Label", *map(",".join, zip(KEYS, OWNERS, strict=True))))
    return saved_by_torch(root, lambda matrix: matrix.requires_grad_())


def pt_by_name(root):
    return saved_by_torch(root, lambda matrix: dict(zip(KEYS, matrix[:, None], strict=True)))


def pt_with_labels(root):
    labels = [int(owner) for owner in OWNERS]
    return saved_by_torch(
        root, lambda m: {"features": m, "labels": m.new_tensor(labels).long(), "paths": KEYS}
    )


def csv_wide(root):
    """With pandas' index column, and `f10` before `f2`."""
    order = sorted(range(12), key=str)
    header = ",".join(["", "path", *(f"f{index}" for index in order)])
    rows = (f"{i},{KEYS[i]},{','.join(map(str, row[order]))}" for i, row in enumerate(MATRIX))
    return Embeddings(path=write(root / "faces.csv", lines(header, *rows)))


def csv_cell(root):
    rows = (f'{key},"{row.tolist()}"' for key, row in zip(KEYS, MATRIX, strict=True))
    return Embeddings(path=write(root / "faces.csv", lines("identity,embedding", *rows)))


def csv_bare(root):
    rows = (",".join([key, *map(str, row)]) for key, row in zip(KEYS, MATRIX, strict=True))
    return Embeddings(path=write(root / "faces.csv", lines(*rows)))


def csv_from_a_spreadsheet(root):
    header = ";".join([" Path", "SUBJECT", *(f"F {index}" for index in range(1, 13))])
    rows = (
        ";".join([key, owner, *(str(value).replace(".", ",") for value in row)])
        for key, owner, row in zip(KEYS, OWNERS, MATRIX, strict=True)
    )
    text = "\r\n".join(["\ufeffFaces, 2024", ";;", header, *rows, ";;"])
    return Embeddings(path=write(root / "faces.csv", text))


def in_a_workbook(root):
    rows = (
        [key, int(owner), *row.tolist()]
        for key, owner, row in zip(KEYS, OWNERS, MATRIX, strict=True)
    )
    table = [["Faces"], [], ["path", "subject", *range(12)], *rows]
    return Embeddings(path=workbook(root / "faces.xlsx", Notes=[["By Ann"]], Faces=table))


def labels_in_a_workbook(root):
    np.save(root / "faces.npy", MATRIX)
    workbook(root / "faces.xlsx", Sheet=[["File", "Label"], *zip(KEYS, OWNERS, strict=True)])
    return Embeddings(path=root / "faces.npy")


def unnamed_arrays(root):
    np.savez(root / "faces.npz", MATRIX, KEYS)
    return Embeddings(path=root / "faces.npz")


def npz_by_name(root):
    np.savez(root / "faces.npz", **dict(zip(KEYS, MATRIX, strict=True)))
    return Embeddings(path=root / "faces.npz")


def parquet(root, **columns):
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.table({"path": KEYS, **columns}), root / "faces.parquet")
    return Embeddings(path=root / "faces.parquet")


def parquet_list(root):
    return parquet(root, vector=MATRIX.tolist(), label=[int(owner) for owner in OWNERS])


def parquet_wide(root):
    return parquet(root, **{f"e{i}": MATRIX[:, i] for i in sorted(range(12), key=str)})


VECTOR_LAYOUTS = [
    *(npz, conditions, deepface, insightface, face_ue, npy_per_image, notre_dame, matrix_and_list),
    *(pt_tensor, pt_by_name, pt_with_labels, csv_wide, csv_cell, csv_bare, csv_from_a_spreadsheet),
    *(parquet_list, parquet_wide, in_a_workbook, labels_in_a_workbook, unnamed_arrays, npz_by_name),
]
