"""Who is enrolled, who is searched for, and who is held out."""

from osrank.protocols.contract import Enrolling, Protocol
from osrank.protocols.ijbc import Ijbc
from osrank.protocols.inout import InOut
from osrank.protocols.openset import FewShot, OpenSet
from osrank.protocols.trial import Population, Probe, Split, Trial

__all__ = [
    "Enrolling",
    "FewShot",
    "Ijbc",
    "InOut",
    "OpenSet",
    "Population",
    "Probe",
    "Protocol",
    "Split",
    "Trial",
]
