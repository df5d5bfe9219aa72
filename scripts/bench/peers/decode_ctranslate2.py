"""Time CTranslate2 on the reference model. Run with the peers' interpreter.

The weights are random and the output length is fixed, so the work does not depend on training.
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

import ctranslate2
import numpy as np
from ctranslate2.specs import TransformerSpec

LAYERS, WIDTH, FEED_FORWARD, HEADS = 3, 256, 1024, 4
WORKERS = 2
# The fastest number of sources a batch, by compute type.
BEAM_BATCH = {"float32": 64, "int8": 32}
SAMPLING_BATCH = {"float32": 8, "int8": 4}


def save_random_model(pieces: list[str], folder: str) -> None:
    """Save a pre-norm ReLU Transformer with sinusoidal positions, tied embeddings and no biases."""
    generator = np.random.default_rng(0)

    def weight(outputs: int, inputs: int) -> np.ndarray:
        return generator.normal(0, inputs**-0.5, (outputs, inputs)).astype(np.float32)

    spec = TransformerSpec.from_config(LAYERS, HEADS, pre_norm=True)
    encoder, decoder = spec.encoder, spec.decoder
    embeddings = weight(len(pieces), WIDTH)
    for tied in (encoder.embeddings[0], decoder.embeddings, decoder.projection):
        tied.weight = embeddings
    norms = [encoder.layer_norm, decoder.layer_norm]
    for layer in (*encoder.layer, *decoder.layer):
        layer.self_attention.linear[0].weight = weight(3 * WIDTH, WIDTH)
        layer.self_attention.linear[1].weight = weight(WIDTH, WIDTH)
        layer.ffn.linear_0.weight = weight(FEED_FORWARD, WIDTH)
        layer.ffn.linear_1.weight = weight(WIDTH, FEED_FORWARD)
        norms += [layer.self_attention.layer_norm, layer.ffn.layer_norm]
    for layer in decoder.layer:
        queries, keys_and_values, output = layer.attention.linear
        queries.weight = weight(WIDTH, WIDTH)
        keys_and_values.weight = weight(2 * WIDTH, WIDTH)
        output.weight = weight(WIDTH, WIDTH)
        norms.append(layer.attention.layer_norm)
    for norm in norms:
        norm.gamma, norm.beta = np.ones(WIDTH, np.float32), np.zeros(WIDTH, np.float32)

    spec.config.add_source_eos = True
    spec.register_source_vocabulary(pieces)
    spec.register_target_vocabulary(pieces)
    spec.validate()
    spec.optimize()
    spec.save(folder)


def prefer_avx512() -> None:
    """CTranslate2 stops at AVX2 unless told otherwise, which slows its sampling."""
    processor = Path("/proc/cpuinfo")
    if processor.exists() and "avx512bw" in processor.read_text():
        os.environ.setdefault("CT2_FORCE_CPU_ISA", "AVX512")


def read_lines(path: Path) -> list[str]:
    with path.open(encoding="utf-8") as lines:
        return [line.removesuffix("\n") for line in lines]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="space-separated pieces, a sentence a line")
    parser.add_argument("--pieces", type=Path, required=True, help="vocabulary, a piece a line")
    parser.add_argument("--compute-type", choices=["float32", "int8"], default="float32")
    search = parser.add_mutually_exclusive_group(required=True)
    search.add_argument("--beam", type=int, help="beam width; the best hypothesis is returned")
    search.add_argument("--samples", type=int, help="samples a source, from the full softmax")
    parser.add_argument("--length", type=int, default=15, help="tokens in every hypothesis")
    parser.add_argument("--batch-size", type=int, help="sources a batch (default: the best found)")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    prefer_avx512()
    sources = [line.split() for line in read_lines(args.source)]
    with tempfile.TemporaryDirectory() as folder:
        save_random_model(read_lines(args.pieces), folder)
        translator = ctranslate2.Translator(
            folder, compute_type=args.compute_type, inter_threads=WORKERS, intra_threads=1
        )

    best_batch = SAMPLING_BATCH if args.samples else BEAM_BATCH
    batch_size = args.batch_size or best_batch[args.compute_type]
    hypotheses = args.samples or 1
    options = {
        "beam_size": args.beam or 1,
        "num_hypotheses": hypotheses,
        "sampling_topk": 0 if args.samples else 1,  # 0 is the full softmax, 1 is no sampling
        "min_decoding_length": args.length,
        "max_decoding_length": args.length,
        "max_batch_size": batch_size,  # also makes CTranslate2 sort the sources by length
    }
    translator.translate_batch(sources[: 2 * WORKERS * batch_size], **options)  # warm-up
    start = time.perf_counter()
    results = translator.translate_batch(sources, **options)
    seconds = time.perf_counter() - start

    lengths = [[len(hypothesis) for hypothesis in result.hypotheses] for result in results]
    if lengths != [[args.length] * hypotheses] * len(sources):
        raise RuntimeError(f"Expected {hypotheses} hypotheses of {args.length} tokens a source.")
    print(json.dumps({"sources_per_second": len(sources) / seconds}))


if __name__ == "__main__":
    main()
