"""IJB-C's own 1:N protocol: two galleries, whose subjects are each other's strangers."""

from collections import defaultdict

from osrank.core.errors import OsrankError
from osrank.core.records import Drop, Sample
from osrank.protocols.contract import Protocol
from osrank.protocols.trial import Population, Split, Trial

GALLERIES = ("G1", "G2")


class Ijbc(Protocol):
    title = "IJB-C's 1:N protocol"
    headline = "dir"
    deciders = ("cosine", "nac", "caface", "adapted")

    kind: str = "ijbc"

    @property
    def is_given(self) -> bool:
        return True

    @property
    def gallery_sizes(self) -> range:
        return range(1, 2)

    def draw(self, population: Population, seed: int) -> Split:
        lists = population.template_lists
        if not all(lists.get(name) for name in (*GALLERIES, "probe")):
            raise OsrankError(
                "protocol=ijbc needs IJB-C's G1, G2 and probe lists; "
                "use dataset=ijbc with all three"
            )
        templates: defaultdict[str, list[Sample]] = defaultdict(list)
        for sample in population.samples:
            templates[sample.template].append(sample)

        probes = [
            population.probe(id_, own) for id_, own in templates.items() if id_ in lists["probe"]
        ]
        trials, drops = [], []
        for name in GALLERIES:
            listed = [own for id_, own in templates.items() if id_ in lists[name]]
            gallery = [usable for own in listed if (usable := population.usable(own))]
            failed = {own[0].subject for own in listed} - {own[0].subject for own in gallery}
            reason = "no usable image in the gallery template"
            drops += [Drop("subject", subject, reason) for subject in sorted(failed)]
            trials.append(Trial.searched_once(gallery, probes, name, pooled=True, failed=failed))
        absent = frozenset().union(*lists.values()) - templates.keys()
        note = (
            f"Templates that the lists name and the data lacks: {len(absent)}. "
            "These results are therefore not those of the published protocol."
        )
        return Split(trials, drops, [note] if absent else [])
