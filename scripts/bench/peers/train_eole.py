"""Time Eole's trainer on the reference job. Run with the peers' interpreter.

Eole fills a batch while sentences x longest side stays within the budget, counting padding and the
target's BOS and EOS. The speed reported counts only the real target tokens it predicts, with EOS.
"""

import argparse
import json
import resource
import time
from pathlib import Path

import torch
from eole.config.run import TrainConfig
from eole.inputters.dynamic_iterator import build_dynamic_dataset_iter
from eole.models.model import get_model_class
from eole.train_single import TrainingInitializer
from eole.trainer import build_trainer
from eole.utils.logging import init_logger
from eole.utils.misc import set_random_seed
from eole.utils.optimizers import Optimizer

CPU = -1  # Eole's device id
THREADS = 2
BATCH_TOKENS = 4096


TRANSFORMER = {"architecture": "transformer", "layers": 3, "transformer_ff": 1024, "heads": 4}


def rnn(attention: str) -> dict:
    """One bidirectional layer, and one decoder layer that is fed what it attended to."""
    size = {"layers": 1, "hidden_size": 256, "rnn_type": "LSTM"}
    return {
        "architecture": "custom",
        "encoder": size | {"encoder_type": "brnn"},
        "decoder": size | {"decoder_type": "rnn", "global_attention": attention},
        "input_feed": 1,
    }


def reference_job(
    network: dict, source: Path, target: Path, pieces: Path, accumulate: int
) -> TrainConfig:
    """Describe the reference job, with each update's batch run in `accumulate` parts."""
    return TrainConfig(
        data={"train": {"path_src": str(source), "path_tgt": str(target)}},
        src_vocab=str(pieces),
        share_vocab=True,
        pad_token="<pad>",
        vocab_size_multiple=1,
        report_every=10,
        model={
            **network,
            "hidden_size": 256,
            "embeddings": {"word_vec_size": 256},
            "share_embeddings": True,
            "share_decoder_embeddings": True,
            "generator_bias": False,
        },
        training={
            "batch_type": "tokens",
            "batch_size": BATCH_TOKENS // accumulate,
            "accum_count": [accumulate],
            "normalization": "tokens",
            # Sorting the whole corpus at once leaves the least padding.
            "bucket_size": source.read_bytes().count(b"\n"),
            "num_workers": 0,
            "dropout": [0.1],
            "attention_dropout": [0.0],
            "label_smoothing": 0.1,
            "param_init_method": "xavier_uniform",
            "optim": "adam",
            "learning_rate": 5e-4,
            "max_grad_norm": 0,
            # Emulated bf16 is slower than float32.
            "compute_dtype": "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32",
            "use_amp": False,  # one format throughout; autocast is no faster
            "log_attention_entropy": False,
        },
    )


def measure(config: TrainConfig, warmup: int, steps: int) -> dict[str, float]:
    """Assemble the trainer as `eole train` does, less the saver, and time `steps` updates."""
    context = TrainingInitializer(config).initialize()
    vocabs = context.vocabs
    model = get_model_class(config.model).for_training(
        config.model, vocabs, config.training, metadata=None, device_id=CPU
    )
    trainer = build_trainer(config, CPU, model, vocabs, Optimizer.from_config(model, config))
    # One iterator for both calls, so reading and sorting the corpus falls in the warm-up.
    batches = iter(build_dynamic_dataset_iter(config, context.transforms, vocabs, device_id=CPU))

    before = trainer.train(batches, warmup)
    start = time.perf_counter()
    timed = trainer.train(batches, warmup + steps)
    seconds = time.perf_counter() - start
    return {
        "tokens_per_second": timed.n_tokens / seconds,
        "peak_megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "tokens_per_step": timed.n_tokens / steps,
        "warmup_loss": before.xent(),
        "loss": timed.xent(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="space-separated pieces, a sentence a line")
    parser.add_argument("target", type=Path, help="likewise")
    parser.add_argument("--pieces", type=Path, required=True, help="vocabulary, a piece a line")
    parser.add_argument("--warmup", type=int, default=10, help="updates before the clock starts")
    parser.add_argument("--steps", type=int, default=40, help="updates timed")
    # Two half batches hold less padding than a whole one, and measured fastest.
    parser.add_argument("--accumulate", type=int, default=2, help="parts to run each batch in")
    parser.add_argument("--rnn", choices=["mlp", "general"], help="time an RNN with this attention")
    args = parser.parse_args()
    if min(args.warmup, args.steps, args.accumulate) < 1:
        parser.error("--warmup, --steps and --accumulate must be at least 1")

    torch.set_num_threads(THREADS)
    init_logger()
    set_random_seed(1, is_cuda=False)
    network = rnn(args.rnn) if args.rnn else TRANSFORMER
    config = reference_job(network, args.source, args.target, args.pieces, args.accumulate)
    print(json.dumps(measure(config, args.warmup, args.steps)))


if __name__ == "__main__":
    main()
