"""Compare the tokens sent over a long conversation with sending the whole history each turn."""

import argparse
import random
import re
from itertools import accumulate
from pathlib import Path

from benchmarks.plot import Series, line_chart
from benchmarks.site import running_site
from tests.support.provider import Received, Reply
from tests.support.provider.script import count_tokens

BUDGET = 8_000
VOCABULARY = (
    "the a of to and we need should because before after server request table index release "
    "customer invoice budget meeting schedule change review test deploy migrate measure report"
)


def random_prose(rng: random.Random, words: int) -> str:
    return " ".join(rng.choices(VOCABULARY.split(), k=words)) + "."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=1_000)
    parser.add_argument("--plot", type=Path, help="write an SVG here")
    options = parser.parse_args()
    rng = random.Random(1)

    def respond(request: Received) -> Reply:
        # Make each summary as long as its instructions allow, which is the worst case.
        allowed = re.search(r"at most (\d+) words", request.instructions)
        return Reply(random_prose(rng, int(allowed[1]) if allowed else 130))

    with running_site(CHATSITE_CONTEXT_TOKENS=str(BUDGET)) as (api, provider):
        provider.respond = respond
        provider.window = BUDGET
        chat = api.chat()
        # The tokens of each turn's question and answer.
        turn_tokens = []
        finished = 0
        waited = 0
        # A turn that dropped history with no summary would save tokens too, but not fairly.
        lacking = 0
        for _ in range(options.turns):
            question = random_prose(rng, 65)
            events = chat.say(question)
            answer = "".join(event["content"] for event in events if event["type"] == "text")
            turn_tokens.append((count_tokens(question) + 3, count_tokens(answer) + 3))
            if events[-1]["status"] == "done":
                finished += 1
            if any(event["type"] == "compacted" for event in events):
                waited += 1
            if events[-1]["shortfalls"]:
                lacking += 1

    # The tokens sent for each turn: its chat request, and any summary requests that follow it.
    sent: list[int] = []
    for request in provider.received:
        if request.purpose == "chat":
            sent.append(0)
        sent[-1] += request.tokens
    history = [0, *accumulate(map(sum, turn_tokens))]
    # Every request has this many tokens besides its messages, such as the instructions.
    overhead = provider.received[0].tokens - turn_tokens[0][0]
    uncompacted = [
        overhead + history[index] + question_tokens
        for index, (question_tokens, _) in enumerate(turn_tokens)
    ]
    summaries = provider.requests("summary")
    summary_tokens = sum(request.tokens for request in summaries)
    largest = max(request.tokens for request in provider.received)
    refused = [request for request in provider.received if request.refusal]

    print(f"Turns finished: {finished:,} of {options.turns:,}")
    print(f"Tokens a turn: {history[-1] / options.turns:.0f}")
    print(f"Requests refused: {len(refused)}")
    print(f"Largest request: {largest:,} of {BUDGET:,}")
    print(f"Summary requests: {len(summaries)}, reading {summary_tokens:,}")
    print(f"Turns that had to compact first: {waited}")
    print(f"Turns that left anything out: {lacking}")
    print(f"Sent in all: {sum(sent):,}, against {sum(uncompacted):,}")
    print(f"Fewer by: {1 - sum(sent) / sum(uncompacted):.1%}")
    if options.plot:
        lines = [
            Series("Sending everything", "#b45309", uncompacted),
            Series("Chatsite, with the summariser's", "#0f766e", sent),
        ]
        options.plot.write_text(line_chart("Input tokens for each turn", "Turn", lines))


if __name__ == "__main__":
    main()
