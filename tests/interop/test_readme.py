"""The README's server runs as it stands."""

from support import PYTHON, fenced_blocks
from support.wire import LEGACY, MODERN, StdioPeer, text_of


def test_the_first_example_asks_before_it_deletes_in_both_eras():
    (program,) = fenced_blocks("README.md", "python")
    for version in (MODERN, LEGACY):
        with StdioPeer([PYTHON, "-c", program], version).open() as peer:
            assert text_of(peer.call_answering({"action": "accept"}, "delete", name="a")) == "deleted"
            assert text_of(peer.call_answering({"action": "decline"}, "delete", name="a")) == "kept"
