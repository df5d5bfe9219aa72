from pyromt.analysis.codes import pick_codes

PAIRS = [
    ("come", "komm du", (0,)),
    ("go", "geh du", (0,)),
    ("come", "komm du", (1,)),
    ("go", "geh du", (2,)),
    ("come", "kommen Sie", (3,)),
    ("rain", "Regen", (4,)),
]
OUTPUTS = {
    (0,): {"come": "komm du", "go": "gehen Sie"},
    (1,): {"come": "du", "go": "du"},
    (2,): {"come": "komm du", "go": "geh du"},
    (3,): {"come": "kommen Sie", "go": "gehen Sie"},
}


class Scripted:
    def codes(self, sources, targets):
        assert "rain" not in sources
        return [code for *_, code in PAIRS[: len(sources)]]

    def translate(self, sources, code):
        return [OUTPUTS[code][source] for source in sources]


def picked(**options):
    def register(text):
        return next((word for word in ("du", "Sie") if word in text.split()), None)

    sources, targets, _ = zip(*PAIRS, strict=True)
    return pick_codes(Scripted(), sources, targets, register, **options)


def test_the_code_that_most_often_shows_the_label_wins_and_then_the_best_translation():
    assert picked() == {"du": (2,), "Sie": (3,)}


def test_only_the_commonest_codes_are_tried():
    assert picked(candidates=1) == {"du": (0,), "Sie": (3,)}
