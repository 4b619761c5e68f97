"""Detects text that is clearly personal data, and lets machine-made IDs through.

Only a whole token can match, so digits inside a UUID or a hash are never reported.
"""

import re
from collections.abc import Callable, Iterator

_START = r"(?<![A-Za-z0-9])"
_END = r"(?![A-Za-z0-9])"

# logo@2x.png and report@final.pdf are file names; ann@example.com.csv still holds an address.
_FILE_TYPES = (
    "avif|avro|bin|bmp|css|csv|dat|docx?|gif|gz|heic|html?|ico|jpe?g|js|jsonl?|log|mp|orc|parquet|"
    "pdf|png|svg|tar|tgz|tiff?|tsv|ttf|txt|wav|webm|webp|woff|xlsx?|xml|ya?ml|zip|zst"
)
_EMAIL = re.compile(
    r"[\w.+-](?:@|%40)(?![\d.]+x[._-])(?:[\w-]+\.)+"
    rf"(?!(?:{_FILE_TYPES})(?![a-z]))[a-z]{{2,}}",
    re.IGNORECASE,
)
_CARD = re.compile(
    _START + r"(?=(\d{15,16}|\d{4}(?:[ .-]\d{4}){3}|\d{4}[ .-]\d{6}[ .-]\d{5})" + _END + ")",
    re.ASCII,
)
_CARD_ISSUER = re.compile(
    r"3[47]\d{13}"  # American Express
    r"|4\d{15}"  # Visa
    r"|(?:5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}"  # Mastercard
    r"|(?:6011|62\d\d|64[4-9]\d|65\d\d)\d{12}"  # Discover and UnionPay
    r"|35\d{14}"  # JCB
)
_IBAN = re.compile(
    _START
    + r"([A-Z]{2}\d\d(?:[A-Z\d]{11,30}|(?:[ -][A-Z\d]{4}){2,7}(?:[ -][A-Z\d]{1,3})?))"
    + _END,
    re.ASCII | re.IGNORECASE,
)
_SSN = re.compile(
    rf"{_START}(?<!\d-)(?!000|666|9)\d{{3}}-(?!00)\d\d-(?!0000)\d{{4}}{_END}(?!-\d)", re.ASCII
)
_PHONE = re.compile(rf"{_START}\+[1-9](?:[ .()-]{{0,2}}\d){{7,14}}{_END}", re.ASCII)


def _has_card(text: str) -> bool:
    for candidate in _CARD.findall(text):
        digits = re.sub(r"\D", "", candidate)
        if _CARD_ISSUER.fullmatch(digits):
            from stdnum import luhn  # noqa: PLC0415 (slow to import, and rarely needed)

            if luhn.is_valid(digits):
                return True
    return False


def _has_iban(text: str) -> bool:
    for candidate in _IBAN.findall(text):
        from stdnum import iban  # noqa: PLC0415 (slow to import, and rarely needed)

        if iban.is_valid(candidate, check_country=False):
            return True
    return False


_DETECTORS: dict[str, Callable[[str], object]] = {
    "e-mail address": _EMAIL.search,
    "card number": _has_card,
    "IBAN": _has_iban,
    "social security number": _SSN.search,
    "phone number": _PHONE.search,
}


def personal_data_kinds(text: str) -> Iterator[str]:
    return (kind for kind, detect in _DETECTORS.items() if detect(text))


def personal_data_kind(text: str) -> str | None:
    """The first kind of personal data found in the text, if any."""
    return next(personal_data_kinds(text), None)
