"""Judges whether an entity that the graph offers is the one that was named."""

from collections.abc import Iterable
from dataclasses import dataclass

from gateway.intent.entities.selection import Doubt, Mention
from gateway.intent.language.english import FUNCTION_WORDS
from gateway.intent.language.phrases import Words
from gateway.intent.language.spelling import Speller, is_slip
from gateway.intent.language.words import key, spaced
from mcp_servers.graph.words import split


@dataclass(frozen=True, slots=True)
class Named:
    id: str
    type: str
    key: str
    name: str


class NameFilter:
    """Tells without the database that most texts name nothing. It passes whatever `doubt_about` could accept."""

    def __init__(self, words: Iterable[str], entities: Iterable[Named] | None) -> None:
        """`words` has those of a to z in all names and keys. `entities` are all there are, unless they are too many."""
        self._words = Speller(words)
        self._wholes = None if entities is None else {whole for entity in entities for whole in _wholes(entity)}

    def passes(self, text: str, *, loose: bool) -> bool:
        words = split(text)
        if loose or self._wholes is None or text.isdigit():
            return all(self._words.meant(word) for word in words if word.isascii() and word.isalpha())
        return " ".join(words) in self._wholes


def _wholes(entity: Named) -> tuple[str, ...]:
    name, kind = " ".join(split(entity.name)), " ".join(split(spaced(entity.type)))
    shortened = name.removeprefix("the "), name.removeprefix(f"{kind} "), name.removesuffix(f" {kind}")
    return " ".join(split(entity.key)), name, *shortened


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
