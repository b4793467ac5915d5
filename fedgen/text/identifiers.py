"""Tells identifiers, names and free text from data, by a column's header and its values.

These tests know mostly English. `tables/person` has the signs that need no language.
"""

import re

import pandas as pd

_PEOPLE = (
    "patient|pat|person|customer|cust|client|user|member|employee|emp|student|subject|participant"
    "|respondent|passenger|applicant|borrower|holder|owner|contact|doctor|physician|account|acct"
    "|card|policy|passport|licen[cs]e|national|insurance|nhs|tax|record|case|kunden|patienten"
    "|pt|u?subj|beneficiary|cardholder"
)
_NUMBER = "id|ids|identifier|no|nr|nbr|num|number|nummer|key|ref|#"
# Matched against the header's words, in lower case with single spaces.
_PERSONAL_HEADER = re.compile(
    r"(id|identifier|names?|nom|nombre|nome|naam|name ?(first|last|full|given|family|middle))"
    rf"|(.* )?({_PEOPLE}) ?({_NUMBER}|name|nm|address)"
    r"|(.* )?((first|last|full|given|family|middle|maiden|sur|fore|nick|vor|nach|f|l) ?name"
    r"|pr[eé]nom|apellidos?|(home|street|postal|e ?mail|ip) ?address|address line \d"
    r"|ssn|social security (no|number)|mrn|iban|bsn|uuid|guid|(tele)?phone ?(no|number))"
)
# The key of the person whom a row is about. A doctor's or an account's is none.
_PERSON_KEY_HEADER = re.compile(
    r"(.* )?((patient|pat|pt|patienten|person|customer|cust|client|kunden|user|member|employee|emp"
    r"|student|u?subj|subject|participant|respondent|passenger|applicant|borrower|beneficiary"
    rf"|cardholder|player|driver|nhs|national|passport) ?({_NUMBER})|ssn|mrn|bsn)"
)
# Somebody else, or too little to tell people apart.
_OTHERS_HEADER = re.compile(
    r"(.* )?(doctor|physician|surgeon|nurse|gp|provider|practitioner|clinician|caregiver|attending"
    r"|staff|manager|supervisor|agent|by|referr\w+|hospital|clinic|site|store|branch)"
    rf"( ?({_NUMBER}|name|nm|e ?mail|phone|address))?"
    r"|(.* )?((first|last|given|family|middle|maiden|sur|fore|nick|vor|nach|f|l) ?name|pr[eé]nom"
    r"|apellidos?|notes?|comments?|remarks?|description|text|narrative|feedback)"
)
# The keys of what happens to a person many times, and of things that many people share.
_EVENT_HEADER = re.compile(
    r"(.* )?(visit|encounter|enc|admission|hadm|stay|episode|order|invoice|claim"
    rf"|transaction) ?({_NUMBER})?"
)
_THING_HEADER = re.compile(
    r"(.* )?(product|item|article|sku|drug|code|category|type|store|shop|branch|region|hospital"
    rf"|ward|unit|site|route|course|movie|book) ?({_NUMBER})?"
)
_CONTACT_HEADER = re.compile(
    r"(.* )?(phone|telephone|tel|mobile|fax|e ?mail|pan|acct|nhs|npi|(cc|credit|debit) ?(num|card))"
)
# Personal only where the values are many: `email` may hold yes or no, and `store_id` five stores.
_POSSIBLE_ID_HEADER = re.compile(
    r"(.* )?(id|identifier|no|nr|nbr|number|nummer|key|ref|#|serial|phone|telephone|tel|mobile|fax"
    r"|e ?mail)|id .*|((encounter|loan|cc) ?)?num|pan|acct|nhs|npi|(credit|debit) ?card"
    r"|(patient|person|customer|encounter|admission|visit|order)[a-z]*id"
)
_DIAGNOSIS_HEADER = re.compile(r"(.* )?(code|icd ?\d*( ?cm)?|dx|diag|diagnosis)( ?\d+)?")
_CODE_HEADER = re.compile(
    r"(.* )?(id|(zip|post|postal)(code)?|plz|drg|cpt|naics|mcc|sku"
    r"|(hospital|ward|unit|site|store|branch|region|item|product|category|type)(id|code))"
)
_ROLES = (
    "patient|person|customer|client|user|employee|student|subject|participant|respondent"
    "|doctor|physician|account|surgeon|nurse|cardholder"
)
_ROLE_HEADER = re.compile(_ROLES)
# Values alone do not tell "Anna Smith" from "Red Chair". Under these headers they are people.
_PERSON_HEADER = re.compile(
    rf"(.* )?({_ROLES}|\w*holder|beneficiary|payee|provider|attending|owner|manager|agent|by)"
    r"( ?(name|nm))?"
)
_PLACE_HEADER = re.compile(r"(.* )?(address|adresse|street)")
_TEXT_HEADER = re.compile(r"(.* )?(notes?|comments?|remarks?|description|text|narrative|feedback)")
_QUANTITY_HEADER = re.compile(
    r"(.* )?(year|age|day|week|month|time\w*|date|epoch|amount|balance)( .*)?"
)
_ONE_PERSONS_VALUE = re.compile(
    r"[^@\s]+@[^@\s]+\.\w+"  # email
    r"|\d{3}-\d\d-\d{4}"  # social security number
    r"|[A-Z]{2}\d\d( ?[A-Z0-9]{4}){2,7}( ?\d{1,3})?(?<=\d{2})"  # IBAN
    r"|(\d{4}[ -]){3}\d{4}"  # card
)
_PERSONAL_VALUE = re.compile(
    rf"{_ONE_PERSONS_VALUE.pattern}"
    r"|[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12,}"  # UUID or hash
    r"|\+\d[\d ()./-]{8,}|\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}"  # phone
    r"|(\d{1,3}\.){3}\d{1,3}"  # IP address
)
# Seconds since 1970 or thousandths of those, and 202401311530.
_MOMENT = re.compile(r"1(\d{3}){3,6}|(19|20)\d\d[01]\d[0-3]\d(\d\d){1,3}")
_NAME_WORD = r"[^\W\d_a-z](?:[^\W\d_]|['.-])*"
_FULL_NAME = re.compile(rf"{_NAME_WORD},?(?: {_NAME_WORD}){{1,3}}")
_SAMPLE = 500
# In fewer rows than this, the values of an ordinary column may well all differ.
_ENOUGH_ROWS = 30
_FEW_VALUES = 50
_HANDFUL = 10


def text_is_identifier(header: str, cells: pd.Series) -> bool:
    texts = cells.cat.categories
    rows, distinct = int(cells.count()), len(texts)
    if header_marks_identifier(header, rows, distinct):
        return True
    sample = _sample(texts)
    if _share(_PERSONAL_VALUE, sample) >= 0.5:
        return True
    words = sum(len(text.split()) for text in sample) / len(sample)
    title = header_words(header)
    varied = distinct > _FEW_VALUES or distinct > rows / 2
    if words >= 2 and (
        _PLACE_HEADER.fullmatch(title) or (varied and _TEXT_HEADER.fullmatch(title))
    ):
        return True
    # Long labels and job titles look like text and names, but each stands in many rows.
    if words >= 6 and varied and distinct > rows / 20:
        return True
    are_many = distinct >= max(_ENOUGH_ROWS, rows / 50) or distinct >= max(8, 0.9 * rows)
    are_people = (_PERSON_HEADER if distinct > _HANDFUL else _ROLE_HEADER).fullmatch(title)
    if (are_many or are_people) and _share(_FULL_NAME, sample) >= 0.9:
        return True
    return rows >= _ENOUGH_ROWS and distinct >= rows * (0.6 if rows >= 500 else 0.9)


def integers_are_identifiers(header: str, values: pd.Series) -> bool:
    present = values.dropna()
    rows, distinct = len(present), present.nunique()
    low, high = int(present.min()), int(present.max())
    if low < 0:
        return False
    # `visit_number` counts from 1 again and again; `order_number` does not.
    title = header_words(header)
    is_count = title.endswith(("number", " num", "no", "nr", "nbr")) and high < min(rows / 2, 1000)
    if header_marks_identifier(header, rows, 1 if is_count else distinct):
        return True
    if rows < _ENOUGH_ROWS or _QUANTITY_HEADER.fullmatch(title):
        return False
    are_long = len(str(low)) == len(str(high)) >= 9
    if distinct == rows:
        return are_long or high - low < 1.1 * rows  # The second is a row counter.
    if not are_long or distinct <= _HANDFUL:
        return False
    # Long numbers that repeat are cards and accounts, unless they are times or round amounts.
    are_moments = _MOMENT.fullmatch(str(low)) and _MOMENT.fullmatch(str(high))
    return not are_moments and (present % 100 == 0).mean() < 0.5


def is_personal(text: str) -> bool:
    return _PERSONAL_VALUE.fullmatch(text[:200]) is not None


def is_one_persons(text: str) -> bool:
    """Unlike a UUID, which may be a visit's, or a phone number, which may be a ward's."""
    return _ONE_PERSONS_VALUE.fullmatch(text[:200]) is not None


def are_personal(cells: pd.Series) -> bool:
    """Whether most of these texts are ones that only one person has."""
    return len(cells) > 0 and _share(_ONE_PERSONS_VALUE, _sample(cells)) >= 0.5


def may_be_codes(header: str, cells: pd.Series) -> bool:
    """For an identifier's texts: whether they repeat, and could be those of products or wards."""
    distinct, words = cells.nunique(), header_words(header)
    if distinct > 0.9 * len(cells) or header_marks_identifier(header, 0, 0):
        return False
    if any(kind.fullmatch(words) for kind in (_PERSON_KEY_HEADER, _PERSON_HEADER, _CONTACT_HEADER)):
        return False
    sample = _sample(cells)
    are_words = any(" " in text for text in sample)
    return bool(sample) and not are_words and _share(_PERSONAL_VALUE, sample) < 0.5


def header_names_person(header: str) -> bool:
    words = header_words(header)
    return _PERSON_KEY_HEADER.fullmatch(words) is not None and not header_names_others(header)


def header_names_event(header: str) -> bool:
    return _EVENT_HEADER.fullmatch(header_words(header)) is not None


def header_names_thing(header: str) -> bool:
    return _THING_HEADER.fullmatch(header_words(header)) is not None


def header_names_others(header: str) -> bool:
    return _OTHERS_HEADER.fullmatch(header_words(header)) is not None


def header_marks_identifier(header: str, rows: int, distinct: int) -> bool:
    words = header_words(header)
    if _PERSONAL_HEADER.fullmatch(words) or (distinct > _HANDFUL and _ROLE_HEADER.fullmatch(words)):
        return True
    many = distinct > _FEW_VALUES or distinct > max(2, 0.8 * rows)
    return many and _POSSIBLE_ID_HEADER.fullmatch(words) is not None


def header_marks_diagnosis(header: str) -> bool:
    """Under it, 428.1 is a code."""
    return _DIAGNOSIS_HEADER.fullmatch(header_words(header)) is not None


def header_marks_code(header: str) -> bool:
    """Under it, whole numbers are codes."""
    return header_marks_diagnosis(header) or bool(_CODE_HEADER.fullmatch(header_words(header)))


def header_words(header: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header)
    return " ".join(re.findall(r"[^\W_]+|#", spaced.casefold()))


def _sample(cells: pd.Series) -> list[str]:
    texts = cells.unique()
    return [text[:200] for text in texts[:: max(1, len(texts) // _SAMPLE)]]


def _share(pattern: re.Pattern[str], texts: list[str]) -> float:
    return sum(pattern.fullmatch(text) is not None for text in texts) / len(texts)
