"""Spots secrets, which are never learned, and sensitive subjects, which wait for Keep."""

import re

# Hebrew joins "and", "the", "in" and the like to the front of a word.
_PREFIX = "[ושהבלמכ]{0,3}"

_SECRET = re.compile(
    "|".join(
        [
            # A password or a code, followed by its value.
            r"\b(?:pass(?:word|wd|phrase|code)?|pwd|pin|cvv|secret|token|api[ _-]?key)\s*[:=]",
            r"\b(?:pass(?:word|phrase|code)|(?-i:PIN)|pin(?= is)|cvv|api[ _-]?key"
            r"|(?:pin|door|alarm|access|safe) code)\b(?! manager).{0,40}(?:\b(?:is|was|to)\b|\d)",
            rf"\b{_PREFIX}(?:סיסמה|סיסמא|סיסמת|ססמה|קוד ה?סודי|קוד ה?כניסה|קוד ה?אזעקה)\b",
            # A key, by its prefix or as a long run of letters and digits.
            r"\b(?:sk|pk|rk|ghp|gho|github_pat|glpat|xox[a-z]|hf)[-_][\w-]{8,}",
            r"(?a:\b(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{20,})",
            r"PRIVATE KEY|://[^\s/:]+:[^\s/@]+@",
            # A card or an account, an Israeli ID number, and a US social security number.
            r"(?<![\d+])(?:\d[ -]?){12}\d",
            r"(?<![\d+,.-])\d{8}-?\d(?!\d)",
            r"\b\d{3}-\d\d-\d{4}\b",
            rf"\b(?:passport|ssn|iban|id (?:number|no)|account number|licen[cs]e number|{_PREFIX}"
            r"(?:דרכון|תעודת ה?זהות|מספר ה?זהות|ת[.\"״]ז|מספר ה?חשבון))\b.{0,30}\d{5}",
        ]
    ),
    re.IGNORECASE,
)

# The model is asked to flag these subjects too. The list is for a model that does not.
_SENSITIVE = re.compile(
    r"\b(?:diagnos|diabet|cancer|chemo|asthma|epilep|allerg|c(?:o)?eliac|crohn|migraine|pregnan"
    r"|miscarri|abortion|ivf\b|hiv\b|adhd|autis|depress|anxiety|bipolar|schizo|ptsd|therapist"
    r"|psychiatr|medication|prescri|insulin|surgery|disease|disorder|disabilit|disabled|addict"
    r"|alcoholi|blood pressure|gay\b|lesbian|bisexual|transgender|queer|jewish|muslim|catholic"
    r"|atheist|religio|voted? for|arrested|convicted|criminal record|prison|bankrupt|in debt)"
    rf"|\b{_PREFIX}(?:אובחנ|אבחון|סוכרת|סכרת|סרטן|אסתמה|אסטמה|אפילפס|אלרגי|צליאק|קרוהן|מיגרנ|הריון"
    r"|היריון|דיכאון|דכאון|חרדה|חרדות|אוטיז|הפרעת קשב|פסיכולוג|פסיכיאטר|תרופ|אינסולין|מחלה|מחלת"
    r"|נכות|התמכרות|לחץ דם|הומו\b|לסבית|טרנסג|דתי\b|דתיה|דתייה|חרדי|חילוני|מוסלמי|נוצרי"
    r"|הצבעתי|נעצרתי|הורשע|עבר פלילי|פשיטת רגל|חובות)",
    re.IGNORECASE,
)


def looks_secret(text: str) -> bool:
    """Return whether the text seems to hold a key, a password, or a card or ID number."""
    return _SECRET.search(text) is not None


def looks_sensitive(text: str) -> bool:
    return _SENSITIVE.search(text) is not None
