"""Recognition of personal names and subject codes from their text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

# Frequent given names and surnames of many languages, in lower case and without accents.
_NAME_TOKENS = frozenset(
    """
    aaron abdul abigail adam adrian agnes ahmad ahmed aisha akira alan albert alberto alejandro alex alexander
    alexandra ali alice alicia amanda amelia amina amir amit amy ana anders andre andrea andreas andrew angela
    anil anita ann anna anne anthony antonio arjun arthur ashley astrid ava ayse barbara beatriz ben benjamin
    betty bjorn bob brenda brian bruno camille carl carla carlos carmen carol caroline catherine charles chiara
    chloe chris christian christine christopher claire clara claudia cynthia daniel david deborah deepak dennis
    diana diego dieter dmitri donald donna dorothy edward elena elizabeth ella emeka emil emily emma eric erik
    ethan eva eve fatima felix fernando fiona francesca francesco francisco frank fred gabriel gary george
    giovanni giulia giuseppe grace greta hana hannah hans harry hassan heidi helen helga henry hiroshi hugo ian
    ibrahim igor ines ingrid irene irina isabel isabella ivan jack jacob jacques james jan jane janet jason
    javier jean jeffrey jennifer jens jessica joan joao johan johannes john jonas jonathan jorge jose joseph
    joshua joyce juan judith julia julie jurgen karen karin karl kate katarzyna katherine kenji kenneth kevin
    kimberly klaus kofi kwame lars laura lea leila lena leo liam linda lisa louis louise luca lucas lucia lucy
    luis lukas manuel marco margaret maria marie mario mark marta martha martin mary matteo matthew maya mehmet
    mei melissa mia michael michel michelle miguel mohamed mohammad mohammed monika muhammad mustafa nadia nancy
    natalia nicholas nicolas nicole nils nina noah nora olga oliver olivia omar oscar otto pablo paolo patricia
    patrick paul paula pedro peter petra philip pierre piotr priya rachel rafael rahul raj ravi rebecca richard
    rita robert roberto ronald ruth ryan sabine sam samantha samuel sandra sara sarah scott sean sergei sharon
    simon sophia sophie stefan stephanie stephen steven susan sven tariq thomas tim timothy tom tomas ursula
    victor walter wei wendy william wolfgang xin yuki yusuf zainab zoe
    adams allen alvarez anderson andersson bailey baker bauer becker bennett bernard bianchi campbell carter
    chen choi clark cohen collins cooper costa cruz davies davis diaz dubois dupont edwards evans fernandez
    ferrari fischer flores garcia gomez gonzalez gupta haddad hansen harris hernandez hoffmann huang hughes
    ivanov jansen jensen johansson johnson jones kaya kelly khan kim kowalski kumar larsen lee lewis li liu
    lopez martinez meyer miller mitchell moore moreau morris mueller muller murphy nakamura nelson nguyen
    nielsen novak okafor olsen parker patel pereira perez petrov phillips ramirez reyes rivera roberts robinson
    rodriguez rossi sanchez santos sato schmidt schneider schulz sharma silva singh smith stewart suzuki tanaka
    taylor thompson torres tran turner wagner walker wang watson weber williams wilson wong wright wu yamamoto
    yang yilmaz zhang zhao
    """.split()  # noqa: SIM905
)
# Words of institutions, locations, diagnoses, treatments and answers, which also come as capitalised pairs.
_CATEGORY_TOKEN = re.compile(
    r"hospitals?|hopital|ospedale|clinics?|\w*klinik\w*|cent(er|re|ro|ral)|infirmary|university|college|school|"
    r"institute|medical|health|general|memorial|royal|county|city|valley|river|lake|mount|island\w*|farm|"
    r"station|site|ward|unit|lab|care|surgery|medicine|(north|south|east|west)(ern|east|west)?|upper|lower|"
    r"new|san|santa|sao|saint|st|los|las|port|fort|united|republic|states|left|right|type|stage|grade|group|"
    r"arm|drug|dose|placebo|control|acid|sodium|insulin|vitamin|therapy|diet|cancer|disease|syndrome|failure|"
    r"disorder|infection|injury|diabetes|pain|angina|cells?|blood|acute|chronic|mild|moderate|severe|high|low|"
    r"normal|wild|mutant|positive|negative|not?|non|never|former|current|other|unknown|very|strongly|or|and|of|"
    r"with|time|employed|married|degree|american|asian|african|european|hispanic|native|"
    r"\w{3,}(oma|itis|osis|emia|ology|ectomy|pathy|zygous|zygote|mab|nib|cillin|mycin|statin|pril|olol|azole|"
    r"sartan|platin|formin|chloride|phate|virus|coccus|bacter)"
)
_PARTICLES = frozenset(
    ["van", "von", "der", "den", "de", "del", "da", "di", "dos", "du", "la", "le", "al", "bin"]
)
_TITLES = frozenset(["mr", "mrs", "ms", "miss", "dr", "herr", "frau", "mme"])
_TOKEN = re.compile(r"[^\W\d_]+(?:['\u2019-][^\W\d_]+)*")
_NAME_TEXT = re.compile(r"(?:[^\W\d]|[ ,.^'\u2019-])+")
_EMAIL = re.compile(r"\S+@\S+\.\w+")
_CHINESE_OR_KOREAN_NAME = re.compile(
    r"[王李张刘陈杨黄赵吴周徐孙马朱胡郭何林高罗張劉陳楊黃김이박최정강조윤장임]\w{1,2}"
)
_SUBJECT_CODE = re.compile(
    r"(?i)(patient|subject|participant|resident|person|client|donor|volunteer|child|pt|pat|subj?|mrn|id)[\W_]*\d+"
)


def _split_tokens(text: str) -> list[str]:
    unaccented = "".join(
        char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char)
    )
    return _TOKEN.findall(unaccented)


def _has_category_token(text: str) -> bool:
    return any(_CATEGORY_TOKEN.fullmatch(token.lower()) for token in _split_tokens(text))


def has_name_format(text: str) -> bool:
    """Return whether `text` is 2 to 4 capitalised words or initials, none of which denotes a category."""
    tokens = [token for token in _split_tokens(text) if token not in _PARTICLES]
    return (
        2 <= len(tokens) <= 4
        and bool(_NAME_TEXT.fullmatch(text))
        and all(token[0].isupper() for token in tokens)
        and max(map(len, tokens)) >= 4
        and not _has_category_token(text)
    )


def is_personal_name(text: str, min_token_count: int = 2) -> bool:
    """Return whether `text` is an email address, a subject code, or has a frequent name or a title.

    A name must have at least `min_token_count` words.
    """
    if _EMAIL.fullmatch(text) or _SUBJECT_CODE.fullmatch(text):
        return True
    tokens = [token.lower() for token in _split_tokens(text)]
    return (
        min_token_count <= len(tokens) <= 5
        and (not _NAME_TOKENS.isdisjoint(tokens) or (len(tokens) > 1 and tokens[0] in _TITLES))
        and not _has_category_token(text)
    )


def are_personal_names(levels: Sequence[str], typical_row_count: float) -> bool:
    """Return whether the distinct values `levels` are mostly personal names or subject codes.

    `typical_row_count` is the number of rows with a typical level. The weaker the textual evidence, the more
    levels and the fewer rows per level are required.
    """
    level_count = len(levels)
    levels = levels[:: max(level_count // 100, 1)]
    category_fraction = sum(map(_has_category_token, levels)) / len(levels)
    if category_fraction > 0.2:
        return False
    name_count = sum(
        is_personal_name(level, 1) or bool(_CHINESE_OR_KOREAN_NAME.fullmatch(level)) for level in levels
    )
    if name_count >= max(0.4 * len(levels), 3) or all(map(is_personal_name, levels)):
        return True
    token_counts = Counter(token for level in levels for token in set(_split_tokens(level)))
    if sum(map(has_name_format, levels)) >= 0.8 * len(levels):
        has_shared_token = max(token_counts.values()) > len(levels) / 2
        return (level_count >= 5 and not has_shared_token and typical_row_count <= 5 * level_count) or (
            level_count >= 10 and typical_row_count <= 30
        )
    # Serial numbers with a common prefix, such as R-0017.
    prefixes = {match[1] if (match := re.fullmatch(r"(\D*)\d{3,}", level)) else None for level in levels}
    is_serial = len(prefixes) == 1 and prefixes.isdisjoint([None, "", "rs"])
    return is_serial and level_count >= 10 and typical_row_count <= min(level_count, 20)
