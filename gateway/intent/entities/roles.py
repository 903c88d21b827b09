"""Entities whose type is not named, but follows from a relation: "the authors of PEP 8", "who sold it"."""

from collections.abc import Iterator

from msgspec.structs import replace

from gateway.intent.entities.comparisons import Parts
from gateway.intent.entities.links import read_role_nouns
from gateway.intent.entities.nouns import DETERMINER, Nouns
from gateway.intent.entities.selection import Doubt, Hop, Link, Selection
from gateway.intent.entities.vocabulary import Vocabulary
from gateway.intent.language.phrases import Phrases

_OF = Phrases("of | for | on")
_DOES = Phrases("does | did")


def read_roles(nouns: Nouns, at: int) -> Parts:
    if not nouns.has_subject:
        return
    for end, link, target in (*_role_first(nouns, at), *_name_first(nouns, at)):
        yield from ((end, found) for found in guessed(nouns.vocabulary, link, target))


def guessed(vocabulary: Vocabulary, link: Link, target: Selection) -> Iterator[Selection]:
    """A selection for each type that the link's verb may be about."""
    for type_name in vocabulary.routes.verbs.meanings(link.verb):
        hop = Hop(replace(link, guessed=True, person=link.acts and type_name in vocabulary.people), target)
        yield Selection(type_name, hop=hop, doubt=target.doubt + Doubt.SENSE)


def _role_first(nouns: Nouns, at: int) -> Iterator[tuple[int, Link, Selection]]:
    """As in "the authors of PEP 8" and "[how many] authors does PEP 8 have"."""
    words = nouns.message.words
    for middle, link in read_role_nouns(nouns.message, DETERMINER.skip(words, at), nouns.vocabulary.routes):
        for start in _OF.ends(words, middle):
            yield from ((end, link, target) for end, target in nouns.targets(start))
        for start in _DOES.ends(words, middle) if words[-1] == "have" else ():
            yield from ((len(words), link, target) for target in nouns.mentions.between(start, len(words) - 1))


def _name_first(nouns: Nouns, at: int) -> Iterator[tuple[int, Link, Selection]]:
    """As in "Ada's manager" and "PEP 8 authors"."""
    message, routes = nouns.message, nouns.vocabulary.routes
    for start, target in nouns.mentions.owners(at):
        yield from ((end, link, target) for end, link in read_role_nouns(message, start, routes))
    last = len(message.words) - 1
    for end, link in read_role_nouns(message, last, routes):
        yield from ((end, link, target) for target in nouns.mentions.between(at, last) if target.type)
