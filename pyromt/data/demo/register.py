"""Reads the register off German text in the vocabulary of the synthetic corpus."""

import re

from .lexicon import ATTITUDES, GET, GREETINGS, MODALS, RECEIVE, VERBS, Register, Verb


def any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(filter(None, patterns))})\b", re.IGNORECASE)


def present_tense(verb: Verb) -> tuple[str, ...]:
    return verb.ich, verb.du, verb.er, verb.infinitive


ALL_VERBS = (*MODALS, *ATTITUDES, *(verb for verbs in VERBS.values() for verb in verbs))
INFORMAL = any_of(
    "du|dich|dir|dein(?:e[mnrs]?)?",
    *(verb.du for verb in ALL_VERBS),
    *(verb.imperative for verb in ALL_VERBS),
    *(informal for _, informal, _ in GREETINGS),
    *present_tense(GET),
)
FORMAL = any_of(
    "(?-i:Sie|Ihnen|Ihr(?:e[mnrs]?)?)",  # only the capital tells these from "she" and "her"
    *(formal for _, _, formal in GREETINGS),
    *present_tense(RECEIVE),
)


def register_of(german: str) -> Register | None:
    """The register that the text shows, or None if it shows neither or both."""
    informal, formal = bool(INFORMAL.search(german)), bool(FORMAL.search(german))
    if informal == formal:
        return None
    return "du" if informal else "Sie"
