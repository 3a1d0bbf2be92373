"""What a dataset holds, counted before any face is sought or embedded."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import groupby

from osrank.core.errors import UnusableImageError
from osrank.core.hardware import thread_budget
from osrank.core.records import ORIGINAL, Dataset, Drop, Sample
from osrank.core.terminal import progress
from osrank.datasets.samples import drop_duplicates
from osrank.files.images import decode_image

COUNTS = ("subjects", "images", "eligible", "same-day probes")
_BATCH = 256


def usable_samples(dataset: Dataset, samples: Sequence[Sample]) -> tuple[list[Sample], list[Drop]]:
    """Open every image, and leave out the unreadable and the duplicates."""
    if dataset.simulate or dataset.lists:
        return list(samples), []
    readable, digests, drops = [], [], []
    with ThreadPoolExecutor(thread_budget()) as pool, progress("reading", len(samples)) as bar:
        each = map if dataset.vectors else pool.map
        for start in range(0, len(samples), _BATCH):
            batch = samples[start : start + _BATCH]
            for sample, found in zip(batch, each(partial(_digest, dataset), batch), strict=True):
                if isinstance(found, Drop):
                    drops.append(found)
                else:
                    readable.append(sample)
                    digests.append(found)
            bar.update(len(batch))
    kept, duplicates = drop_duplicates(readable, digests)
    return kept, drops + duplicates


def count_groups(samples: Sequence[Sample], images_needed: int) -> dict[str, Counter[str]]:
    """`COUNTS` for each group. Of a subject's images of other conditions, only one counts."""
    groups: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for _, run in groupby(samples, lambda sample: sample.subject):
        own = list(run)
        clean = [sample for sample in own if sample.condition == ORIGINAL]
        has_probe = any(sample.is_captured_probe for sample in own)
        eligible = bool(clean) and len(clean) + has_probe >= images_needed
        same_day = eligible and _probe_shares_a_day(clean)
        counts = (1, len(own), int(eligible), int(same_day))
        groups[own[0].group].update(dict(zip(COUNTS, counts, strict=True)))
    return dict(sorted(groups.items()))


def _probe_shares_a_day(clean: Sequence[Sample]) -> bool:
    """Whether an image that may be enrolled is from the probe's day, which makes an easy match."""
    marked = [s for s in clean if s.role == "probe"] or [s for s in clean if not s.role]
    probe = (marked or clean)[-1]
    others = (sample for sample in clean if sample is not probe and sample.role != "probe")
    return probe.date is not None and any(sample.date == probe.date for sample in others)


def _digest(dataset: Dataset, sample: Sample) -> str | Drop:
    if sample.image is None:
        return hashlib.sha256(dataset.vectors[ORIGINAL][sample.row].tobytes()).hexdigest()
    try:
        data = sample.image.read()
        decode_image(data)
    except UnusableImageError as error:
        return Drop("image", sample.key, error.reason)
    return hashlib.sha256(data).hexdigest()
