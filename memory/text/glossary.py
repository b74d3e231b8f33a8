"""Hebrew words of software, business and the home, with their English.

The built-in embedding model knows everyday Hebrew, but relates neither "שרת" to "server" nor
"גיבוי" to "backup". This model-written list leaves out the words that the embedding model knows.
"""

from collections import defaultdict

from memory.text import hebrew, sounds, words

# Each entry between commas has a Hebrew word's forms, and then its meanings.
_ENTRIES = """
התראה/התראות alert/notification, כינוי alias, קצבה allowance/pension, נספח appendix/attachment,
יישום/יישומים application, אישור approval/confirmation, מערך/מערכים array, מטלה assignment,
הזדהות authentication/login, אימות authentication/validation/verification, זמינות availability,
גיבוי/גיבויים backup, יתרה balance, מאזן balance, סוללה battery, חיוב/חיובים billing/charge,
דוד boiler/uncle, בלמים brakes, ענף/ענפים branch, מותג brand, מתווך broker/realtor,
דפדפן/דפדפנים browser, מטמון cache, קיבולת capacity, תזרים cashflow, מנכל ceo,
תעודה/תעודות/תעודת certificate, מטען charger, תרשים chart/diagram, מחלקה/מחלקות class/department,
סעיף clause/section, סליקה clearing/payment, אשכול cluster, עמית/עמיתים colleague,
גבייה collection/billing, עמודה/עמודות column, הידור compilation, מהדר compiler, דחיסה compression,
מזגן conditioner, כנס conference, תצורה configuration, מכולה/מכולות container, קבלן contractor,
עוגייה/עוגיות cookie, כיסוי coverage, קריסה/קריסות crash, זיכוי credit/refund,
לקוח/לקוחה/לקוחות customer/client, מסד database, מועד deadline/date, פענוח decoding/parsing,
ברירת default, תלות/תלויות dependency, פריסה/פריסות/פריסת deployment/deploy/layout, פיקדון deposit,
מקדמה deposit/advance, מפתחים developer, תיעוד documentation, מינון dosage/dose, הורדה download,
טיוטה draft, כונן drive/disk, חשמלאי electrician, הטמעה embedding/implementation, קידוד encoding,
הצפנה/הצפנת encryption, סביבה/סביבת environment, חריגה/חריגות exception, ייצוא/יצוא export,
תקלה/תקלות failure/fault/bug, תכונה/תכונות feature, עמלה/עמלות fee/commission, משוב feedback,
סינון filter, קנס fine/penalty, תיקייה/תיקיה/תיקיות/תיקיית folder/directory, גופן font,
טופס/טפסים form, מוסך garage, חומרה hardware, גיבוב hash, גיוס hiring/recruitment/funding,
מזהה identifier/id, מימוש implementation, ייבוא/יבוא import, תשתית/תשתיות infrastructure, קלט input,
התקנה/התקנת install/installation, ריבית interest, ממשק/ממשקים interface/api, מלאי inventory/stock,
חשבונית/חשבוניות invoice, משרה job/position, מפתח/מפתחות key/developer, מקלדת keyboard,
השהיה latency/delay, השקה launch, תביעה lawsuit/claim, נזילה leak, עומס/עומסים load,
נעילה/נעילות lock, יומן/יומנים log/calendar, התחברות login, לולאה/לולאות loop, הנהלה management,
מיזוג merge, מדד/מדדים metric, הסבה migration/conversion, ניטור monitoring, צומת node,
כוננות oncall/standby, הזמנה/הזמנות order/booking/invitation, פלט output, חבילה/חבילות package,
חניה/חנייה parking, תלוש payslip, הרשאה/הרשאות permission, תוסף/תוספים plugin/extension,
שרברב/אינסטלטור plumber, מצביע pointer, חיזוי prediction, מרשם prescription, תמחור pricing,
עדיפות priority, נוהל procedure, מעבד/מעבדים processor/cpu, הצעה/הצעת proposal/offer/quote,
רבעון quarter, שאילתה/שאילתא/שאילתות/שאילתת query, תור/תורים queue/appointment, מכסה quota,
תעריף rate/tariff, קבלה/קבלות receipt, מתכון recipe, רשומה/רשומות record, הפניה referral,
שחרור release, שכירות rent/lease, שכפול replication/duplicate, מאגר/מאגרים repository/database,
מילואים reserves, נתב router, ניתוב routing, שורה/שורות row/line, סורק scanner, לוז schedule,
תזמון scheduling, מלגה scholarship, שרת/שרתים/שרתי server, שירות/שירותים service,
הגדרה/הגדרות settings/configuration, משמרת/משמרות shift, מיון sorting, אפיון specification/spec,
גיליון spreadsheet/sheet, מחסנית stack, מניה/מניות stock/share, מחרוזת/מחרוזות string,
מנוי/מנויים subscription, ספק/ספקים supplier/vendor/provider, סנכרון sync/synchronization,
תחביר syntax, לשונית tab, טבלה/טבלאות/טבלת table, יעד/יעדים target/goal/destination,
משימה/משימות task/job, תבנית/תבניות template, שוכר/דייר tenant, מכרז tender, תהליכון thread,
פנייה/פניות ticket/inquiry, צמיג/צמיגים tire/tyre, אסימון/אסימונים token, תעבורה traffic,
הדרכה training/tutorial, מחזור turnover/cycle, שדרוג/שדרוגים upgrade, העלאה upload,
משתנה/משתנים variable, מעמ vat, וטרינר vet/veterinarian, תצוגה view/display, אשרה visa,
פרצה vulnerability, אחריות warranty/responsibility, סדנה workshop
"""


def _read_entries() -> dict[str, list[str]]:
    """Return the translations of each Hebrew form, and of each English word's stem."""
    found: dict[str, list[str]] = defaultdict(list)
    for entry in words.fold(_ENTRIES).split(","):
        forms, meanings = (side.split("/") for side in entry.split())
        for form in forms:
            found[form] += meanings
        for meaning in meanings:
            found[words.word_for(meaning).stems[0]] += forms
    return dict(found)


_TRANSLATIONS = _read_entries()


def translations(spelt: str) -> list[str]:
    """Return what a folded Hebrew or English word may be in the other language."""
    if sounds.is_hebrew(spelt):
        readings = hebrew.without_prefixes(spelt)
    else:
        readings = words.word_for(spelt).stems
    return [other for reading in readings for other in _TRANSLATIONS.get(reading, [])]
