"""Slips of the finger. A look-up costs the same however many words are known."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from rapidfuzz.distance import OSA

from gateway.intent.language.english import FUNCTION_WORDS, singular

_SHORTEST_SWAPPED = 4
_SHORTEST_WITH_A_LETTER_MORE_OR_LESS = 6
_SHORTEST_WITH_A_WRONG_LETTER = 8
_LONGEST = 30
_REMEMBERED_WORDS = 4096
# Real words that are one slip from another likely name. Whoever asks for contacts does not want contracts.
_MEANT = """contact contract product produce project protect border order commit comment account amount
    costumer customer employer employee policy student stunt trial trail form from sale seal lead deal
    item time team meat note tone host shot user sure course source planet plant stream steam branch brand
    reserve reverse expert export import report resort repost string sting causal casual inactive active
    recipe receipt resent recent pending spending closet closed change charge manger manager"""
_REAL_WORDS = frozenset(_MEANT.split()) | FUNCTION_WORDS


def is_slip(typed: str, known: str) -> bool:
    """The shorter the word, the likelier that a near miss is another word, so the less is forgiven."""
    if typed[:1] != known[:1] or not typed.isalpha() or singular(typed) in _REAL_WORDS:
        return False
    distance, length = OSA.distance(typed, known, score_cutoff=2), max(len(typed), len(known))
    if sorted(typed) == sorted(known):
        return length >= _SHORTEST_SWAPPED and distance <= (2 if length >= _SHORTEST_WITH_A_WRONG_LETTER else 1)
    shortest = _SHORTEST_WITH_A_WRONG_LETTER if len(typed) == len(known) else _SHORTEST_WITH_A_LETTER_MORE_OR_LESS
    return distance == 1 and length >= shortest


class Speller:
    def __init__(self, words: Iterable[str]) -> None:
        self.known = frozenset(words)
        self._by_outline: dict[str, set[str]] = {}
        for word in self.known:
            for outline in _outlines(word):
                self._by_outline.setdefault(outline, set()).add(word)
        self.correct = lru_cache(_REMEMBERED_WORDS)(self._correct)

    def _correct(self, typed: str) -> str:
        """The one known word that this is a slip for, or else the word as typed."""
        if typed in self.known:
            return typed
        near = {word for outline in _outlines(typed) for word in self._by_outline.get(outline, ())}
        slips = sorted(word for word in near if is_slip(typed, word))
        return slips[-1] if len({singular(word) for word in slips}) == 1 else typed


def _outlines(word: str) -> Iterator[str]:
    """Its letters in order of the alphabet, and the same less any one: two words a slip apart share an outline."""
    if word.isalpha() and _SHORTEST_SWAPPED <= len(word) <= _LONGEST:
        letters = "".join(sorted(word))
        yield letters
        yield from (letters[:at] + letters[at + 1 :] for at in range(len(letters)))
