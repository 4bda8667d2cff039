"""Splitting a typed query into what it asks for and what it rules out. Embedding models mostly ignore negation."""

import re

_CUE = re.compile(
    r"""
    \b(?: (?:with|and|but|that|which|(?:that|which|where)?\s*(?:there\s+)?(?:has|have|is|are))\s+ )?
    (?: without | w/o | no(?!\s+(?:more|less|fewer)\s+than\b|\.) | neither | except(?:\s+for)? | excluding | lacking
      | (?:free|devoid|clear|empty)\s+of | other\s+than | (?<!not\s)(?:far\s+)?(?:away|far)\s+from
      | (?:(?:do|does|is|are)(?:n['’]?t|\s+not)|not)(?!\s+(?:only|just|far|too|very)\b)
        (?:\s+(?:have|having|contain|containing|show|showing|include|including))?
    )(?![\w-])
    """,
    re.I | re.X,
)
_LINKS = "with|but|near|beside|besides|by|next to|close to|in|inside|on|at|along|around|over|under|among|surrounded"
_LEADING_WORDS = re.compile(rf"(?:\s*\b(?:{_LINKS}|covered|any|an?|the|visible)\b)*", re.I)
_SCOPE_END = re.compile(rf"[;.()]|,(?![^;.]*\b(?:or|nor)\b)|\b(?:{_LINKS}|and\s+(?=(?:an?|some|many|lots)\b))\b", re.I)
_SEPARATOR = re.compile(r",|\b(?:or|nor|and)\b", re.I)
_SUFFIXED = re.compile(r"\b(\w+)-free\b|\b(cloud|snow|ice|car|tree|traffic|road)(?:less|\sfree(?!\sof))\b", re.I)
_FILLER = re.compile(
    rf"(?:\W|\b(?:{_LINKS}|and|that|which|it|them|there|is|are|sight|all|an?|the|any|anything|everything"
    r"|show|me|find|images?|tiles?|scenes?|photos?|pictures?|imagery|areas?|places?)\b)*",
    re.I,
)


def split_negation(text: str) -> tuple[str, list[str]]:
    """For example, "houses with no trees near a lake" gives ("houses near a lake", ["trees"]).

    What is wanted may be empty.
    """
    unwanted = [match[1] or match[2] for match in _SUFFIXED.finditer(text)]
    wanted, rest = [], _SUFFIXED.sub(" ", text)
    while cue := _CUE.search(rest):
        wanted.append(rest[: cue.start()])
        rest = _LEADING_WORDS.sub("", rest[cue.end() :], count=1)
        end = min((stop.start() for stop in (_SCOPE_END.search(rest), _CUE.search(rest)) if stop), default=len(rest))
        unwanted += [thing.strip(" !?") for thing in _SEPARATOR.split(rest[:end]) if not _FILLER.fullmatch(thing)]
        rest = rest[end:]
    if not unwanted:
        return text, []
    kept = " ".join(part for part in (*wanted, rest) if not _FILLER.fullmatch(part))
    return " ".join(kept.replace(",", " ").split()), unwanted
