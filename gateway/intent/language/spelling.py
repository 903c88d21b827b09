"""Slips of the finger."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from rapidfuzz import process
from rapidfuzz.distance import OSA

from gateway.intent.language.english import FUNCTION_WORDS, singular

_SHORTEST_SWAPPED = 4
_SHORTEST_WITH_A_LETTER_MORE_OR_LESS = 6
_SHORTEST_WITH_A_WRONG_LETTER = 8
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
        # A slip keeps the first letter, and the length to within one.
        self._alike: dict[tuple[str, int], list[str]] = {}
        for word in filter(str.isalpha, self.known):
            self._alike.setdefault((word[0], len(word)), []).append(word)
        self.meant = lru_cache(_REMEMBERED_WORDS)(self._meant)

    def correct(self, typed: str) -> str:
        """The one known word that this is a slip for, or else the word as typed."""
        meant = self.meant(typed)
        return meant[-1] if meant and len(set(map(singular, meant))) == 1 else typed

    def _meant(self, typed: str) -> Sequence[str]:
        """The word itself if it is known, or else those that it may be a slip for."""
        if typed in self.known:
            return [typed]
        alike = [word for more in (-1, 0, 1) for word in self._alike.get((typed[0], len(typed) + more), ())]
        near = process.extract(typed, alike, scorer=OSA.distance, score_cutoff=2, limit=None)
        return sorted(word for word, _, _ in near if is_slip(typed, word))
