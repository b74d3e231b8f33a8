"""Measure how much of a question's evidence recall adds when the summary has kept nothing."""

import argparse
from pathlib import Path
from statistics import mean

from benchmarks.loading import compact, load_conversation
from benchmarks.recall_data import locomo, longmemeval
from benchmarks.site import new_client, running_site
from tests.support.clients import Chat
from tests.support.provider import Reply

BUDGET = 4_000


def request_for(chat: Chat, message: str) -> dict[str, str]:
    """Return the text of each part of the request that this message would cause, by part name.

    This asks the inspector's API, so nothing is added to the conversation.
    """
    parts = chat.get("/context", message=message)["parts"]
    return {part["name"]: "\n".join(item["content"] for item in part["items"]) for part in parts}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the data sets")
    folder = parser.parse_args().folder
    histories = locomo(folder)
    # The share of each question's evidence that was in the request, with recall and without.
    evidence_shares: dict[bool, list[float]] = {True: [], False: []}
    # Whether each question about some other history recalled anything, which it should not.
    recalled_for_unrelated: dict[str, list[bool]] = {"another history": [], "LongMemEval": []}

    with running_site(CHATSITE_CONTEXT_TOKENS=str(BUDGET)) as (site, provider):
        provider.respond = lambda request: Reply("They talked.")
        for number, history in enumerate(histories):
            lines = [line for conversation in history.conversations for line in conversation]
            texts = {line.label: line.text for line in lines}
            api = new_client(site.server)
            chat = Chat(api, load_conversation(api.user, lines)[0].id)
            compact(chat)
            for use_recall in (False, True):
                chat.change(use_search=use_recall)
                for question in history.questions:
                    sent = "\n".join(request_for(chat, question.text).values())
                    evidence_shares[use_recall].append(
                        mean(texts[label] in sent for label in question.evidence)
                    )
            unrelated_questions = {
                "another history": histories[number - 1].questions,
                "LongMemEval": longmemeval(folder)[0].questions,
            }
            for source, questions in unrelated_questions.items():
                recalled_for_unrelated[source] += [
                    "recall" in request_for(chat, question.text) for question in questions
                ]

    with_recall = evidence_shares[True]
    print(f"Evidence in the request, {len(with_recall)} questions: {mean(with_recall):.1%}")
    print(f"Without recall: {mean(evidence_shares[False]):.1%}")
    for source, recalled in recalled_for_unrelated.items():
        print(
            f"Questions from {source} that recall anything: {mean(recalled):.1%} of {len(recalled)}"
        )


if __name__ == "__main__":
    main()
