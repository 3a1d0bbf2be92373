"""LocalScore, by Su et al."""

from osrank.deciders.contract import Scorer
from osrank.search import BlindSearches, Matches


class LocalScore(Scorer):
    """The prototype cosine, plus the best cosine with any image: the method at k = 1."""

    def score(self, searches: BlindSearches) -> Matches:
        nearest_image = searches.by_image().score
        matches = searches.by_prototype()
        return matches.scored(matches.score + nearest_image)
