"""Judges whether an entity that the graph offers is the one that was named."""

from collections.abc import Iterable
from dataclasses import dataclass

from rapidfuzz import process
from rapidfuzz.distance import OSA

from gateway.intent.entities.selection import Doubt, Mention
from gateway.intent.language.english import FUNCTION_WORDS
from gateway.intent.language.phrases import Words
from gateway.intent.language.spelling import is_slip
from gateway.intent.language.words import key, spaced
from mcp_servers.graph.words import split


@dataclass(frozen=True, slots=True)
class Named:
    id: str
    type: str
    key: str
    name: str


class NameWords:
    """The plain words in a project's names and keys, which tell without the database that most texts name nothing."""

    def __init__(self, known: Iterable[str]) -> None:
        self._known = frozenset(known)
        self._by_initial: dict[str, list[str]] = {}
        for word in self._known:
            self._by_initial.setdefault(word[0], []).append(word)

    def may_name(self, text: str) -> bool:
        """False only where `doubt_about` would accept no entity."""
        unknown = {word for word in split(text) if word.isascii() and word.isalpha()} - self._known
        return all(map(self._is_a_slip, sorted(unknown, key=len)))

    def _is_a_slip(self, word: str) -> bool:
        near = process.extract_iter(word, self._by_initial.get(word[0], ()), scorer=OSA.distance, score_cutoff=2)
        return any(is_slip(word, known) for known, _, _ in near)


def doubt_about(mention: Mention, entity: Named) -> int | None:
    """Nothing if it is not that entity."""
    said, name, type_words = key(mention.text), key(entity.name), key(spaced(entity.type))
    # A bare number is a key only after a type's name.
    if said == key(entity.key) and (mention.typed or not mention.text.isdigit()):
        return Doubt.NONE
    if not any(word not in FUNCTION_WORDS and not word.isdigit() for word in said) and not mention.typed:
        return None
    if said == name or (*type_words, *said) == name or (*said, *type_words) == name:
        return Doubt.SENSE if mention.text.isdigit() else Doubt.NONE
    # "Policy 7" for the key POL-7.
    if ("the", *said) == name or (mention.typed and mention.text.isdigit() and key(entity.key)[1:] == said):
        return Doubt.SENSE
    if not mention.loose or all(word.isdigit() or word in type_words for word in said):
        return None
    if len(said) == len(name) and _is_within(said, name):
        return Doubt.LOOSE_NAME
    return Doubt.LOOSE_NAME + Doubt.SENSE if _is_within(said, name) else None


def _is_within(said: Words, name: Words) -> bool:
    """Every word that was said is in the name, in the same order."""
    remaining = iter(name)
    return all(any(word == known or is_slip(word, known) for known in remaining) for word in said)
