import pytest
import sacrebleu

from pyromt.errors import UserError
from pyromt.metrics.translation import bleu_and_chrf

OUTPUT = ["The dog runs over the green field.", "", "Two men sit on a bench, talking."]
FIRST = ["A dog runs over the green field.", "Rain.", "Two men are sitting on a bench, talking."]
SECOND = ["The dog runs across a field.", "It rains.", "Two men sit on a bench and talk."]


@pytest.mark.parametrize("references", [[FIRST], [FIRST, SECOND]])
def test_scores_and_signatures_are_sacrebleus(references):
    found = bleu_and_chrf(OUTPUT, references)
    for name, metric in ("bleu", sacrebleu.BLEU()), ("chrf", sacrebleu.CHRF()):
        assert found[name] == metric.corpus_score(OUTPUT, references).score
        assert found[f"{name}_signature"] == str(metric.get_signature())


@pytest.mark.parametrize(
    ("output", "reference", "tokeniser"),
    [
        ("一只狗在草地上玩耍。", "一只狗在草地上奔跑。", "zh"),
        ("犬が芝生の上を歩いています。", "犬が芝生の上を走っています。", "char"),
        ("สุนัขเดินอยู่บนสนามหญ้า", "สุนัขวิ่งอยู่บนสนามหญ้า", "char"),
        ("개 한 마리가 잔디 위를 걷는다.", "개 한 마리가 잔디 위를 달린다.", "13a"),  # spaced
        ("The sign over the door says 出口.", "The sign above the door says 出口.", "13a"),
    ],
)
def test_the_tokeniser_fits_the_references(output, reference, tokeniser):
    found = bleu_and_chrf([output], [[reference]])
    assert found["bleu"] == sacrebleu.corpus_bleu([output], [[reference]], tokenize=tokeniser).score
    assert f"|tok:{tokeniser}|" in found["bleu_signature"]


def test_a_named_tokeniser_is_used():
    expected = sacrebleu.corpus_bleu(OUTPUT, [FIRST], tokenize="none").score
    assert bleu_and_chrf(OUTPUT, [FIRST], "none")["bleu"] == expected


def test_an_unknown_tokeniser_is_refused():
    with pytest.raises(UserError, match="--tokeniser must be one of"):
        bleu_and_chrf(OUTPUT, [FIRST], "moses")


@pytest.mark.parametrize("references", [[FIRST[:2]], [FIRST, SECOND[:2]]])
def test_unequal_lengths_are_refused(references):
    with pytest.raises(UserError):
        bleu_and_chrf(OUTPUT, references)
