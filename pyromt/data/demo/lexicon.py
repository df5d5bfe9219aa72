"""The words of the synthetic corpus, and their German inflection."""

from typing import Literal, NamedTuple

Register = Literal["du", "Sie"]
Gender = Literal["er", "sie", "es"]  # named for its pronoun
Case = Literal["nominative", "accusative", "dative"]
Person = Literal["I", "you", "we", "third"]
Frame = Literal["thing", "person", "beneficiary", "transfer", "goal", "location"]

GENDERS: tuple[Gender, ...] = ("er", "sie", "es")


class Noun(NamedTuple):
    english: str  # two words where the German is a compound
    german: str
    gender: Gender


class Verb(NamedTuple):
    english: str
    english_third: str
    ich: str
    du: str
    er: str
    infinitive: str
    imperative: str = ""  # only where a command makes sense
    formal: Verb | None = None  # the synonym used in the Sie register

    def conjugate(self, person: Person) -> tuple[str, str]:
        """The present tense in the du register, and in the Sie register."""
        formal = self.formal or self
        match person:
            case "I":
                return self.ich, formal.ich
            case "you":
                return self.du, formal.infinitive
            case "third":
                return self.er, formal.er
            case "we":
                return self.infinitive, formal.infinitive


class Topic(NamedTuple):
    heading: str
    things: tuple[Noun, ...]
    places: tuple[Noun, ...]


def nouns(entries: str) -> tuple[Noun, ...]:
    """Read dictionary entries such as "apple: der Apfel, egg: das Ei"."""
    genders: dict[str, Gender] = {"der": "er", "die": "sie", "das": "es"}
    pairs = (entry.split(": ") for entry in entries.split(", "))
    return tuple(Noun(english, german[4:], genders[german[:3]]) for english, german in pairs)


def regular(english: str, stem: str, *, command: bool = False) -> Verb:
    linked = stem + "e" if stem.endswith(("t", "d")) else stem  # du wartest, er findet
    forms = stem + "e", linked + "st", linked + "t", stem + "en"
    return Verb(english, english + "s", *forms, imperative=stem if command else "")


# Weak masculine nouns (den Nachbarn) are left out, so no noun changes with its case.
PEOPLE = nouns(
    "teacher: der Lehrer, doctor: der Arzt, brother: der Bruder, friend: der Freund, "
    "bus driver: der Busfahrer, sister: die Schwester, mother: die Mutter, aunt: die Tante, "
    "daughter: die Tochter, child: das Kind, girl: das Mädchen"
)
TOPICS = {
    "town": Topic(
        "In town",
        nouns(
            "coat: der Mantel, hat: der Hut, city map: der Stadtplan, bag: die Tasche, "
            "newspaper: die Zeitung, concert ticket: die Konzertkarte, car: das Auto, "
            "bicycle: das Fahrrad, shirt: das Hemd"
        ),
        nouns("church: die Kirche, hotel: das Hotel, market square: der Marktplatz"),
    ),
    "country": Topic(
        "In the country",
        nouns(
            "basket: der Korb, dog: der Hund, apple tree: der Apfelbaum, flower: die Blume, "
            "goat: die Ziege, cow: die Kuh, horse: das Pferd, tent: das Zelt, "
            "fishing boat: das Fischerboot"
        ),
        nouns("lake: der See, bridge: die Brücke, farm house: das Bauernhaus"),
    ),
    "office": Topic(
        "At the office",
        nouns(
            "printer: der Drucker, pencil: der Bleistift, office chair: der Bürostuhl, "
            "folder: die Mappe, camera: die Kamera, business card: die Visitenkarte, "
            "book: das Buch, telephone: das Telefon, parcel: das Paket"
        ),
        nouns("elevator: der Aufzug, canteen: die Kantine, office building: das Bürogebäude"),
    ),
    "home": Topic(
        "At home",
        nouns(
            "spoon: der Löffel, plate: der Teller, kitchen table: der Küchentisch, "
            "lamp: die Lampe, bottle: die Flasche, coffee cup: die Kaffeetasse, "
            "knife: das Messer, bed: das Bett, wine glass: das Weinglas"
        ),
        nouns("shed: der Schuppen, garage: die Garage, garden gate: das Gartentor"),
    ),
}
# Only the topic decides these, so they stay out of the independent sentences.
AMBIGUOUS_THINGS = {
    "town": nouns("notebook: das Heft"),
    "country": nouns("plant: die Pflanze"),
    "office": nouns("notebook: der Laptop, file: die Akte"),
    "home": nouns("file: die Feile"),
}
AMBIGUOUS_PLACES = {
    "town": nouns("bank: die Bank"),
    "country": nouns("bank: das Ufer"),
    "office": nouns("plant: die Fabrik"),
    "home": (),
}

RECEIVE = Verb("get", "gets", "erhalte", "erhältst", "erhält", "erhalten")
GET = regular("get", "krieg")._replace(formal=RECEIVE)
VERBS: dict[Frame, tuple[Verb, ...]] = {
    "thing": (
        GET,
        regular("buy", "kauf", command=True),
        regular("need", "brauch"),
        regular("find", "find"),
        Verb("take", "takes", "nehme", "nimmst", "nimmt", "nehmen", "nimm"),
    ),
    "person": (regular("visit", "besuch", command=True), regular("ask", "frag", command=True)),
    "beneficiary": (Verb("help", "helps", "helfe", "hilfst", "hilft", "helfen", "hilf"),),
    "transfer": (
        Verb("give", "gives", "gebe", "gibst", "gibt", "geben", "gib"),
        regular("show", "zeig", command=True),
    ),
    "goal": (Verb("go", "goes", "gehe", "gehst", "geht", "gehen", "geh"),),
    "location": (regular("wait", "wart"),),
}
MODALS = (
    Verb("can", "can", "kann", "kannst", "kann", "können"),
    Verb("must", "must", "muss", "musst", "muss", "müssen"),
)
ATTITUDES = (regular("think", "glaub"), regular("say", "sag"))

THING_ADJECTIVES = (("old", "alt"), ("new", "neu"), ("small", "klein"), ("beautiful", "schön"))
PERSON_ADJECTIVES = (("new", "neu"), ("young", "jung"))
TIMES = (("today", "heute"), ("tomorrow", "morgen"), ("now", "jetzt"), ("later", "später"))
COMMENTS = (("perhaps", "vielleicht"), ("unfortunately", "leider"), ("apparently", "offenbar"))
DEGREES = (("very", "sehr"), ("quite", "ziemlich"), ("really", "wirklich"))
LOCATIONS = (("near", "bei"), ("behind", "hinter"))
CONTRACTIONS = {"bei dem": "beim", "zu dem": "zum", "zu der": "zur"}

# Rows of three give the English, then the German in the du and the Sie register.
GREETINGS = (("hello", "hallo", "guten Tag"), ("goodbye", "tschüss", "auf Wiedersehen"))
PRONOUNS: dict[tuple[Person, Case], tuple[str, str, str]] = {
    ("I", "nominative"): ("I", "ich", "ich"),
    ("I", "accusative"): ("me", "mich", "mich"),
    ("I", "dative"): ("me", "mir", "mir"),
    ("we", "nominative"): ("we", "wir", "wir"),
    ("we", "accusative"): ("us", "uns", "uns"),
    ("we", "dative"): ("us", "uns", "uns"),
    ("you", "nominative"): ("you", "du", "Sie"),
    ("you", "accusative"): ("you", "dich", "Sie"),
    ("you", "dative"): ("you", "dir", "Ihnen"),
}
EIN_WORDS = {"a": ("ein", "ein"), "my": ("mein", "mein"), "your": ("dein", "Ihr")}


def declension(*rows: tuple[str, str, str]) -> dict[Case, dict[Gender, str]]:
    """A grammar book's table: a row for each case, a column for each gender."""
    cases: tuple[Case, ...] = ("nominative", "accusative", "dative")
    return {
        case: dict(zip(GENDERS, row, strict=True)) for case, row in zip(cases, rows, strict=True)
    }


DEFINITE_ARTICLES = declension(("der", "die", "das"), ("den", "die", "das"), ("dem", "der", "dem"))
EIN_ENDINGS = declension(("", "e", ""), ("en", "e", ""), ("em", "er", "em"))
WEAK_ENDINGS = declension(("e", "e", "e"), ("en", "e", "e"), ("en", "en", "en"))
MIXED_ENDINGS = declension(("er", "e", "es"), ("en", "e", "es"), ("en", "en", "en"))
