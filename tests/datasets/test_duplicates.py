from hypothesis import given
from hypothesis import strategies as st

from osrank.core.records import Sample
from osrank.datasets.samples import drop_duplicates


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("012345"))))
def test_only_the_oldest_copy_of_one_subjects_photo_stays(photos):
    samples = [Sample(str(index), subject) for index, (subject, _) in enumerate(photos)]
    kept, drops = drop_duplicates(samples, [content for _, content in photos])
    assert kept == [
        samples[index]
        for index, (subject, content) in enumerate(photos)
        if photos.index((subject, content)) == index
        and all(owner == subject for owner, other in photos if other == content)
    ]
    assert [drop.name for drop in drops] == [s.key for s in samples if s not in kept]
