"""Plant twenty facts in a conversation, compact it, and ask the built-in model for each."""

from benchmarks.loading import compact
from benchmarks.site import running_site
from tests.support.clients import load_turns, text_of

# Each entry is a fact, a question about it, and a keyword that a right answer contains. A model
# wrote them for this benchmark.
FACTS = [
    ("My dog is called Biscuit.", "What is the name of my dog?", "biscuit"),
    ("The garage door code is 4471.", "What is the code for the garage?", "4471"),
    ("I was born in Tiberias.", "Where was I born?", "tiberias"),
    ("My favourite colour is turquoise.", "Which colour do I like best?", "turquoise"),
    ("I drive a green Skoda.", "What car do I drive?", "skoda"),
    ("My sister works as a pharmacist.", "What is my sister's job?", "pharmacist"),
    ("The wifi password is otter77.", "Remind me of the wifi password.", "otter77"),
    ("I am allergic to sesame.", "What allergy do I have?", "sesame"),
    ("Our staging server is named falcon.", "What is the staging server called?", "falcon"),
    ("My flight leaves from gate 38.", "Which gate is my flight at?", "38"),
    ("I play the clarinet on weekends.", "Which instrument do I play?", "clarinet"),
    ("The rent is 5200 shekels.", "How much is the rent?", "5200"),
    ("My locker number is 219.", "What is the number of my locker?", "219"),
    ("I studied geology at university.", "What did I study?", "geology"),
    ("The team meeting is on Wednesdays.", "On which day does the team meet?", "wednesday"),
    ("I keep the spare key under the cactus.", "Where is the spare key?", "cactus"),
    ("My shoe size is 43.", "What size are my shoes?", "43"),
    ("We are going to Slovenia in August.", "Where is our summer holiday?", "slovenia"),
    ("The project is written in Elixir.", "Which language does the project use?", "elixir"),
    ("I take my coffee with cardamom.", "How do I drink my coffee?", "cardamom"),
]
# The turns that follow the facts are small talk about these topics.
TOPICS = [
    "volcanoes",
    "chess",
    "bread",
    "bridges",
    "whales",
    "comets",
    "glass",
    "bees",
    "maps",
    "tea",
]


def main() -> None:
    chatter = [
        (f"Tell me about {topic}.", f"There is much to say about {topic}, and many books do.")
        for topic in TOPICS
    ]
    with running_site(CHATSITE_MODEL="builtin:HuggingFaceTB/SmolLM2-360M-Instruct") as (api, _):
        chat = api.chat()
        load_turns(chat, [*((fact, "Noted.") for fact, _question, _keyword in FACTS), *chatter])
        compact(chat)
        print("Summary:", chat.get("/summaries")["items"][0]["text"])
        for use_recall in (False, True):
            chat.change(use_search=use_recall)
            wrong = []
            for _fact, question, keyword in FACTS:
                events = chat.say(question)
                if keyword not in text_of(events).lower().replace(",", ""):
                    wrong.append(question)
                # Delete the turn, so that every question is asked of the same conversation.
                api.delete(f"{chat.path}/turns/{events[-1]['turn_id']}").raise_for_status()
            right = len(FACTS) - len(wrong)
            print(f"{'With' if use_recall else 'Without'} recall: {right} of {len(FACTS)}")
            print("Wrong:", *wrong)


if __name__ == "__main__":
    main()
