"""A scripted extractor, which answers learning's requests as a faultless model would."""

import json
import re

from tests.support.provider import Reply


def sentences_in(request):
    """The numbered sentences of a request to learn, by their numbers."""
    asked = request.items[-1].text.partition("The user's sentences:")[2]
    return {int(number): text for number, text in re.findall(r"^(\d+)\. (.*)$", asked, re.M)}


def notes_in(request):
    """The ids of the notes that a request to learn shows, by their texts."""
    shown = request.items[-1].text.partition("The user's sentences:")[0]
    return {text: int(id) for id, text in re.findall(r"^\[(\d+)\] (.*)$", shown, re.M)}


def answer(*facts):
    return Reply(json.dumps({"facts": list(facts)}, ensure_ascii=False))


def fact(text, *sentences, verdict="new", **fields):
    return {"sentences": list(sentences or [1]), "text": text, "verdict": verdict, **fields}


def knows_about_homes(request):
    """Finds where the user lives, from "I live in X", "I moved to X" and "I left town"."""
    shown = notes_in(request)
    home = next((id for text, id in shown.items() if re.search("Lives in|left town", text)), None)
    facts = []
    for number, sentence in sentences_in(request).items():
        if place := re.search(r"I (?:live in|moved to) ([\w ]+)", sentence):
            text = f"Lives in {place[1]}"
            verdict = "repeats" if text in shown else "changes" if home else "new"
            facts.append(fact(text, number, verdict=verdict, note=home))
        elif "I left town" in sentence:
            facts.append(fact("", number, verdict="ends", note=home))
    return answer(*facts[-1:])


def extract_with(provider, extractor=knows_about_homes):
    """Has the provider answer requests to learn with this function, and others as before."""
    usual = provider.respond
    provider.respond = lambda one: extractor(one) if one.purpose == "learning" else usual(one)


def turn_on(api):
    api.patch("/settings", json={"learn": True}).raise_for_status()


def teach(api, message, **fields):
    """Says this in a new conversation, learns from it, and returns the conversation."""
    chat = api.chat(**fields)
    chat.say(message)
    chat.learned = chat.post("/learn").raise_for_status().json()
    return chat


def all_notes(api):
    """Each note's text, state and quotations, with the history."""
    listed = api.get("/notes/all").raise_for_status().json()["items"]
    return sorted(
        [note["text"], note["state"], [one["quote"] for one in note["evidence"]]] for note in listed
    )
