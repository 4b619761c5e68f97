"""Detects text that is clearly personal data, and lets machine-made IDs through.

Only a whole token can match, so digits inside a UUID or a hash are never reported.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from dagbell.reading.rules import Screen

_START = r"(?<![A-Za-z0-9])"
_END = r"(?![A-Za-z0-9])"

# logo@2x.png and report@final.pdf are file names; ann@example.com.csv still holds an address.
_FILE_TYPES = (
    "avif|avro|bin|bmp|css|csv|dat|docx?|gif|gz|heic|html?|ico|jpe?g|js|jsonl?|log|mp|orc|parquet|"
    "pdf|png|svg|tar|tgz|tiff?|tsv|ttf|txt|wav|webm|webp|woff|xlsx?|xml|ya?ml|zip|zst"
)
_EMAIL = (
    r"(?i)[\w.+-](?:@|%40)(?![\d.]+x[._-])(?:[\w-]+\.)+"
    rf"(?!(?:{_FILE_TYPES})(?![a-z]))[a-z]{{2,}}"
)
_CARD = (
    # The digits after a decimal point, as in 0.4958692724083298.png, are no card.
    rf"(?a){_START}"
    r"(?=((?<!\d\.)\d{15,16}|\d{4}(?:[ .-]\d{4}){3}|\d{4}[ .-]\d{6}[ .-]\d{5})"
    rf"{_END})"
)
_CARD_ISSUER = (
    r"3[47]\d{13}"  # American Express
    r"|4\d{15}"  # Visa
    r"|(?:5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}"  # Mastercard
    r"|(?:6011|62\d\d|64[4-9]\d|65\d\d)\d{12}"  # Discover and UnionPay
    r"|35\d{14}"  # JCB
)
# This covers every issuer and length. No Unix timestamp of this century has these prefixes.
_ANY_CARD = r"(?a)(?<![\w.:-])(?:[3-6]\d{11,18}|0604\d{8,15}|(?:1800|2131)\d{11})(?![\w-]|\.\d)"
_IBAN = (
    rf"(?ai){_START}"
    r"([A-Z]{2}\d\d(?:[A-Z\d]{11,30}|(?:[ -][A-Z\d]{4}){2,7}(?:[ -][A-Z\d]{1,3})?))"
    rf"{_END}"
)
_SSN = rf"(?a){_START}(?<!\d-)(?!000|666|9)\d{{3}}-(?!00)\d\d-(?!0000)\d{{4}}{_END}(?!-\d)"
_PHONE = rf"(?a){_START}\+[1-9](?:[ .()-]{{0,2}}\d){{7,14}}{_END}"
# Every kind has one of these, and most IDs have none. So only this is compiled in a cold start.
_ANY_SIGN = re.compile(
    rf"[@%+]|{_START}(?:"
    r"\d{3}(?:\d{12}|\d[ .-]\d{4}[ .-]?\d\d|-\d\d-)"
    r"|[A-Za-z]{2}\d\d(?:\w{11}|[ -]\w{4}[ -]\w{4}))",
    re.ASCII,
)


def _passes_luhn(digits: str) -> bool:
    from stdnum import luhn  # noqa: PLC0415 (slow to import, and rarely needed)

    return luhn.is_valid(digits)


def _card_shaped(text: str) -> list[str]:
    return [re.sub(r"\D", "", candidate) for candidate in re.findall(_CARD, text)]


def _has_card(text: str) -> bool:
    return any(
        re.fullmatch(_CARD_ISSUER, each) and _passes_luhn(each) for each in _card_shaped(text)
    )


def _has_iban(text: str) -> bool:
    for candidate in re.findall(_IBAN, text):
        from stdnum import iban  # noqa: PLC0415 (slow to import, and rarely needed)

        if iban.is_valid(candidate, check_country=False):
            return True
    return False


# Each kind's name in `screen`, with its name in a sentence and its test.
_DETECTORS: dict[str, tuple[str, Callable[[str], object]]] = {
    "email": ("e-mail address", partial(re.search, _EMAIL)),
    "card": ("card number", _has_card),
    "iban": ("IBAN", _has_iban),
    "ssn": ("social security number", partial(re.search, _SSN)),
    "phone": ("phone number", partial(re.search, _PHONE)),
}
KINDS = tuple(_DETECTORS)


def screened_kinds(id_pattern: str | None, screen: Screen) -> Sequence[str]:
    """The kinds that these settings refuse. Left out, the screen is on unless a pattern is set."""
    if screen is None:
        return KINDS if id_pattern is None else ()
    if isinstance(screen, bool):
        return KINDS if screen else ()
    return screen


def personal_data_kinds(text: str, kinds: Sequence[str] = KINDS) -> Iterator[str]:
    return (name for name, detect in map(_DETECTORS.__getitem__, kinds) if detect(text))


def personal_data_kind(text: str, kinds: Sequence[str] = KINDS) -> str | None:
    """The first kind of personal data found in the text, if any."""
    return next(personal_data_kinds(text, kinds), None) if _ANY_SIGN.search(text) else None


def may_hold_card(text: str) -> bool:
    """A wider test than the screen's, for places where a false finding blocks no run."""
    return any(map(_passes_luhn, re.findall(_ANY_CARD, text)))


def screen_warning(
    record_id: str, id_pattern: str | None = None, screen: Screen = None
) -> str | None:
    """A warning, if the screen will take some IDs of this one's shape for card numbers."""
    kinds = screened_kinds(id_pattern, screen)
    # Timestamps in microseconds have 16 digits too. They start with 1, as no card does.
    if "card" not in kinds or not any(
        re.fullmatch(_CARD_ISSUER, digits) or re.fullmatch(r"[^1]\d{15}", digits)
        for digits in _card_shaped(record_id)
    ):
        return None
    others = ", ".join(f'"{kind}"' for kind in kinds if kind != "card")
    return (
        "Up to one in ten numbers of 15 or 16 digits looks like a card number, and is rejected as "
        f"personal_data. If your IDs are not cards, set screen = [{others}]."
    )
