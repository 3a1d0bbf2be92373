"""From a protocol's settings to its trials."""

from osrank.protocols.ijbc import draw_ijbc
from osrank.protocols.inout import draw_inout
from osrank.protocols.openset import draw_known_and_unknown
from osrank.protocols.roles import read_roles
from osrank.protocols.settings import Ijbc, InOut, OpenSet, ProtocolSettings
from osrank.protocols.trial import Draw, Population


def draw_trials(settings: ProtocolSettings, population: Population, seed: int) -> Draw:
    if isinstance(settings, InOut):
        return draw_inout(settings, population, seed)
    if isinstance(settings, Ijbc):
        return draw_ijbc(population)
    if isinstance(settings, OpenSet) and settings.roles:
        return read_roles(settings.roles, population)
    return draw_known_and_unknown(settings, population, seed)
