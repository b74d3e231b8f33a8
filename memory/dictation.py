"""Recognises a note that the user dictated: they asked to remember it, and it adds no word.

Such a note is safe to save even if the model has read text that may hold planted instructions. When
in doubt the answer is no, which only costs the user a press of Keep.
"""

import re

from memory import relevance
from memory.text import words
from memory.text.sentences import own_sentences
from memory.text.words import Word

# A request starts a clause, unlike "Do you remember" and "I don't remember".
_REQUEST = re.compile(
    r"(?:^|[,;:–—] ?| - |\b(?:and|also|please|(?:can|could|will|would) you"
    r"|(?:want|like|need) you to|בבקשה|אנא|נא|גם|אז) )\W*"
    r"(?:remember|memori[sz]e|keep in mind|(?:don['’]?t|do not) forget|make a note"
    r"|(?:save|add) (?:this|that|it) (?:to|in) (?:your |my )?(?:memory|notes)"
    r"|ו?(?:ת?זכור|ת?זכר[יו]|(?:תוכלי?|אפשר|נא) לזכור|אל תשכח[יו]?"
    r"|(?:ת?שמור|ת?שמר[יו]) (?:את זה )?בזי?כרון))\b"
    # "Remember when we met?" asks a question.
    r"(?! (?:when|what|how|where|who|why|if|whether|מתי|מה|איך|איפה|מי|למה|אם)\b)",
    re.IGNORECASE,
)
# The words that a note may add, in turning "my dog is Rex" into "The user's dog is Rex".
_GRAMMAR = frozenset(
    words.fold(
        "the user a an is are was has have does do their they his her he she "
        "המשתמש המשתמשת למשתמש למשתמשת של שלו שלה הוא היא לו לה"
    ).split()
)
# A number, or a word that is joined to another or holds a digit, as an address or a path does.
_IDENTIFIER = re.compile(r"[a-z0-9]+(?:[._@/:,+=?&-]+[a-z0-9]+)*", re.IGNORECASE)
_PUNCTUATION = set(" .,:'’")


def is_dictated(text: str, message: str) -> bool:
    """Return whether the message asks to remember something, and the text only repeats that."""
    sentences = [sentence for _start, sentence in own_sentences(message)]
    for index, sentence in enumerate(sentences):
        if not _REQUEST.search(sentence):
            continue
        # The request's own words are no part of the fact, least of all the "don't" of "forget".
        asked = _REQUEST.sub(" ", sentence)
        # The fact may be in the sentence before the request or in the one after it.
        before = " ".join(sentences[max(index - 1, 0) : index])
        after = " ".join(sentences[index + 1 : index + 2])
        passages = [asked, before, after, f"{before} {asked}", f"{asked} {after}"]
        if any(_only_repeats(text, passage) for passage in passages):
            return True
    return False


def _only_repeats(text: str, typed: str) -> bool:
    """Return whether the text has only typed words, in their order, and drops no "not"."""
    symbols = {character for character in text if not character.isalnum()}
    if not symbols <= _PUNCTUATION | set(typed):
        return False
    if not _identifiers_of(text) <= _identifiers_of(typed):
        return False
    if relevance.is_denial(text) != relevance.is_denial(typed):
        return False
    wanted = [word for word in _words_of(text) if word.spelt not in _GRAMMAR]
    if all(word.is_stop for word in wanted):
        return False
    typed_words = _words_of(typed)
    place = 0
    for word in wanted:
        later = range(place, len(typed_words))
        found = next((index for index in later if _is_same(word, typed_words[index])), None)
        if found is None:
            return False
        skipped = " ".join(one.spelt for one in typed_words[place:found])
        if relevance.is_denial(skipped):
            return False
        place = found + 1
    return True


def _words_of(text: str) -> list[Word]:
    # "Don't" and "doesn't" must both match "does not".
    return words.words_of(re.sub(r"n['’]t\b", " not", text))


def _identifiers_of(text: str) -> set[str]:
    return {one.lower() for one in _IDENTIFIER.findall(text) if not one.isalpha()}


def _is_same(word: Word, other: Word) -> bool:
    """Return whether two words differ at most in their endings and Hebrew prefixes."""
    return word.spelt in other.terms or not set(word.stems).isdisjoint(other.stems)
