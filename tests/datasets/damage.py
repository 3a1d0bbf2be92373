"""Damage of the kinds that a copy suffers, as a hypothesis strategy."""

from hypothesis import strategies as st


@st.composite
def damaged(draw, content):
    """`content` with a few stretches overwritten, inserted, removed or cut off."""
    for _ in range(draw(st.integers(1, 4))):
        at = draw(st.integers(0, len(content)))
        new = draw(st.binary(max_size=8) | st.sampled_from([b"\xff" * 4, bytes(4), b"9" * 20]))
        lost = draw(st.sampled_from([len(new), len(new), 0, 5, len(content)]))
        content = content[:at] + new + content[at + lost :]
    return content
