"""Words cross between Hebrew and English by their sound, and through the glossary."""

import pytest

from memory.text import glossary, sounds, words


@pytest.mark.quick
@pytest.mark.parametrize(
    ("english", "hebrew"),
    [
        ("Docker", "דוקר"),
        ("Python", "בפייתון"),
        ("Django", "ג׳נגו"),
        ("JavaScript", "ג'אווהסקריפט"),
        ("Keycloak", "קיקלוק"),
        ("Commit", "קומיט"),
        ("Linux", "ולינוקס"),
        ("Terraform", "טרהפורם"),
        ("Windows", "ווינדוס"),
        ("Caroline", "קרוליין"),
    ],
)
def test_a_borrowed_word_sounds_like_its_origin(english, hebrew):
    english, hebrew = words.fold(english), words.fold(hebrew)
    assert sounds.sound_of(english) in sounds.in_other_script(hebrew)
    assert sounds.sound_of(hebrew) in sounds.in_other_script(english)


@pytest.mark.quick
def test_the_glossary_reads_prefixes_and_plurals_both_ways():
    assert "server" in glossary.translations(words.fold("והשרתים"))
    assert words.fold("גיבויים") in glossary.translations("backups")
    assert glossary.translations("zebra") == []
