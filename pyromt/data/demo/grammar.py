"""The synchronous grammar of the synthetic corpus.

Chance picks only what the English shows, so the English and the register determine the German.
A German clause is kept as its subject and a predicate that starts with the finite verb; each kind
of sentence then moves that verb to the first, the second or the last place.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from . import lexicon
from .lexicon import Case, Frame, Gender, Noun, Person, Verb
from .phrases import Phrase, Unit, node, word

# Repeats are weights, set so that about 70% of sentences show their register.
SPEAKERS: tuple[Person, ...] = ("I", "we", "you", "you")
SUBJECTS: tuple[Person, ...] = (*SPEAKERS, "third", "third")
DETERMINERS = ("the", "the", "a", "my", "your")

ACTIONS: list[tuple[Frame, Verb]] = [
    (frame, verb) for frame, verbs in lexicon.VERBS.items() for verb in verbs
]
COMMANDS: list[tuple[Frame, Verb]] = [action for action in ACTIONS if action[1].imperative]


def pick[T](random: Random, options: Sequence[T]) -> T:
    # Unlike `choice`, `random` is promised to give the same stream in every Python version.
    return options[int(random.random() * len(options))]


def noun_phrase(
    determiner: str, adjective: tuple[str, str] | None, noun: Noun, case: Case
) -> Phrase:
    words = [word("NN", noun.english, noun.german)]
    if adjective:
        endings = lexicon.WEAK_ENDINGS if determiner == "the" else lexicon.MIXED_ENDINGS
        words.insert(0, word("JJ", adjective[0], adjective[1] + endings[case][noun.gender]))
    if determiner == "the":
        return node("NP", word("DT", "the", lexicon.DEFINITE_ARTICLES[case][noun.gender]), *words)
    du, sie = lexicon.EIN_WORDS[determiner]
    ending = lexicon.EIN_ENDINGS[case][noun.gender]
    tag = "DT" if determiner == "a" else "PRP$"
    if determiner == "a" and words[0].english[0].english[0] in "aeiou":
        determiner = "an"
    return node("NP", word(tag, determiner, du + ending, sie + ending), *words)


def place_phrase(english: str, german: str, place: Noun) -> Phrase:
    ground = noun_phrase("the", None, place, "dative")
    preposition = word("TO" if english == "to" else "IN", english, german)
    article, noun = ground.german
    if contraction := lexicon.CONTRACTIONS.get(f"{german} {article.du}"):
        fused = Unit(f"{english} the", contraction, contraction)
        return Phrase(node("PP", preposition, ground).brackets, [fused, noun], [fused, noun])
    return node("PP", preposition, ground)


def personal_pronoun(person: Person, case: Case) -> Phrase:
    return node("NP", word("PRP", *lexicon.PRONOUNS[person, case]))


def finite(verb: Verb, person: Person) -> Phrase:
    if person == "third":
        return word("VBZ", verb.english_third, *verb.conjugate(person))
    return word("VBP", verb.english, *verb.conjugate(person))


def infinitive(verb: Verb) -> Phrase:
    return word("VB", verb.english, verb.infinitive, (verb.formal or verb).infinitive)


def inverted(subject: Phrase, predicate: list[Unit]) -> list[Unit]:
    return [predicate[0], *subject.german, *predicate[1:]]


def with_adverb(predicate: Phrase, adverb: Phrase) -> list[Unit]:
    """The German of a predicate, with the adverb after any pronoun and before the nouns."""
    place = 2 if predicate.german[1].english in ("me", "us", "you") else 1
    return [*predicate.german[:place], *adverb.german, *predicate.german[place:]]


def fronted(adverb: tuple[str, str], subject: Phrase, predicate: Phrase) -> Phrase:
    """Verb-second: Heute kaufe ich das Buch."""
    opening = node("ADVP", word("RB", *adverb))
    german = opening.german + inverted(subject, predicate.german)
    return node("S", opening, subject, predicate, german=german)


def punctuated(clause: Phrase, mark: str = ".") -> Phrase:
    stop = word(".", mark, mark)
    brackets = f"{clause.brackets[:-1]}{stop.brackets})"
    return Phrase(brackets, clause.english + stop.english, clause.german + stop.german)


@dataclass
class Grammar:
    """Draws sentences about the given things and places."""

    random: Random
    things: Sequence[Noun]
    places: Sequence[Noun]

    def sentence(self) -> Phrase:
        """Any sentence without "it", of 4 to 14 words with its punctuation."""
        kinds = (self.statement, self.statement, self.dated, self.question, self.question)
        while True:
            sentence = pick(self.random, (*kinds, self.report, self.command, self.greeting))()
            if 4 <= sentence.brackets.count("%s") <= 13:  # the German may be one word longer
                return sentence

    def statement(self) -> Phrase:
        return punctuated(node("S", *self.clause(timed=self.chance(0.3))))

    def dated(self) -> Phrase:
        return punctuated(fronted(pick(self.random, lexicon.TIMES), *self.clause()))

    def report(self) -> Phrase:
        return punctuated(self.reported(*self.clause(timed=self.chance(0.2))))

    def greeting(self) -> Phrase:
        greeting = node("INTJ", word("UH", *pick(self.random, lexicon.GREETINGS)))
        return punctuated(node("S", greeting, word(",", ",", ","), *self.clause()))

    def question(self) -> Phrase:
        person = pick(self.random, SUBJECTS)
        subject = self.subject(person)
        frame, verb = pick(self.random, ACTIONS)
        if self.chance(0.5):
            auxiliary = self.modal(person)
            action = self.action(infinitive(verb), frame, person, timed=self.chance(0.3))
            predicate = [*auxiliary.german, *action.german[1:], action.german[0]]
        else:
            auxiliary = word("VBZ", "does", "") if person == "third" else word("VBP", "do", "")
            head = word("VB", verb.english, *verb.conjugate(person))
            action = self.action(head, frame, person, timed=self.chance(0.3))
            predicate = action.german
        german = inverted(subject, predicate)
        return punctuated(node("SQ", auxiliary, subject, action, german=german), "?")

    def command(self) -> Phrase:
        frame, verb = pick(self.random, COMMANDS)
        head = word("VB", verb.english, verb.imperative, verb.infinitive)
        action = self.action(head, frame, "you")
        please = node("INTJ", word("UH", "please", "bitte"))
        german = with_adverb(action, please)
        german.insert(1, Unit("", "", "Sie"))
        return punctuated(node("S", please, action, german=german))

    def antecedent(self, gender: Gender) -> Phrase:
        """A statement whose only noun has the given gender."""
        person = pick(self.random, SPEAKERS)
        verb = finite(pick(self.random, lexicon.VERBS["thing"]), person)
        thing = self.thing([noun for noun in self.things if noun.gender == gender])
        return punctuated(node("S", self.subject(person), node("VP", verb, thing)))

    def anaphor(self, gender: Gender) -> Phrase:
        """A remark on "it", which never comes first: "Sie" would then look like the register."""
        subject = node("NP", word("PRP", "it", gender))
        degree = word("RB", *pick(self.random, lexicon.DEGREES))
        quality = word("JJ", *pick(self.random, lexicon.THING_ADJECTIVES))
        predicate = node("VP", word("VBZ", "is", "ist"), node("ADJP", degree, quality))
        if self.chance(0.5):
            return punctuated(self.reported(subject, predicate))
        return punctuated(fronted(pick(self.random, lexicon.COMMENTS), subject, predicate))

    def reported(self, subject: Phrase, predicate: Phrase) -> Phrase:
        """Verb-last: Ich glaube , dass du das Buch kaufst."""
        that = word("IN", "that", "dass")
        verb, *rest = predicate.german
        german = [Unit("", ",", ","), *that.german, *subject.german, *rest, verb]
        content = node("SBAR", that, node("S", subject, predicate), german=german)
        person = pick(self.random, SPEAKERS)
        attitude = finite(pick(self.random, lexicon.ATTITUDES), person)
        return node("S", self.subject(person), node("VP", attitude, content))

    def clause(self, timed: bool = False) -> tuple[Phrase, Phrase]:
        """A subject and its predicate. A modal sends the main verb to the end."""
        person = pick(self.random, SUBJECTS)
        subject = self.subject(person)
        frame, verb = pick(self.random, ACTIONS)
        if self.chance(0.7):
            return subject, self.action(finite(verb, person), frame, person, timed)
        modal, action = self.modal(person), self.action(infinitive(verb), frame, person, timed)
        german = [*modal.german, *action.german[1:], action.german[0]]
        return subject, node("VP", modal, action, german=german)

    def action(self, verb: Phrase, frame: Frame, subject: Person, timed: bool = False) -> Phrase:
        complements = self.complements(frame, subject)
        action = node("VP", verb, *complements)
        if not timed:
            return action
        time = node("ADVP", word("RB", *pick(self.random, lexicon.TIMES)))
        return node("VP", verb, *complements, time, german=with_adverb(action, time))

    def complements(self, frame: Frame, subject: Person) -> list[Phrase]:
        match frame:
            case "thing":
                return [self.thing(self.things)]
            case "person":
                return [self.someone_else(subject, "accusative")]
            case "beneficiary":
                return [self.someone_else(subject, "dative")]
            case "transfer":
                return [self.someone_else(subject, "dative"), self.thing(self.things)]
            case "goal":
                return [place_phrase("to", "zu", pick(self.random, self.places))]
            case "location":
                english, german = pick(self.random, lexicon.LOCATIONS)
                return [place_phrase(english, german, pick(self.random, self.places))]

    def modal(self, person: Person) -> Phrase:
        modal = pick(self.random, lexicon.MODALS)
        return word("MD", modal.english, *modal.conjugate(person))

    def subject(self, person: Person) -> Phrase:
        if person == "third":
            return self.someone("nominative")
        return personal_pronoun(person, "nominative")

    def someone_else(self, subject: Person, case: Case) -> Phrase:
        """An object that is never the subject again, which would need a reflexive."""
        if self.chance(0.6):
            return self.someone(case)
        others: tuple[Person, ...] = ("I", "we") if subject == "you" else ("you",)
        return personal_pronoun(pick(self.random, others), case)

    def someone(self, case: Case) -> Phrase:
        return self.described(lexicon.PEOPLE, lexicon.PERSON_ADJECTIVES, case)

    def thing(self, nouns: Sequence[Noun]) -> Phrase:
        return self.described(nouns, lexicon.THING_ADJECTIVES, "accusative")

    def described(
        self, nouns: Sequence[Noun], adjectives: Sequence[tuple[str, str]], case: Case
    ) -> Phrase:
        determiner = pick(self.random, DETERMINERS)
        adjective = pick(self.random, adjectives) if self.chance(0.3) else None
        return noun_phrase(determiner, adjective, pick(self.random, nouns), case)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability
