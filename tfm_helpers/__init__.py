"""The library that the course builds by hand and then uses.

    core/       the Transformer: start here
    applied/    what the later chapters build on it
    diagnosis/  finding out why a model fails
    plots/      figures, and the attention explorer
    course/     checking exercises, the learner's copy, and grading
    support/    plumbing that these share

The names listed here, and those of `tfm_helpers.plots`, are public. The modules behind them are
there to be read, and may move.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from .applied.augment import augment
from .applied.baseline import NgramBaseline
from .applied.bert import Bert, fill_blanks
from .applied.efficiency import median_seconds, peak_memory, prune_units
from .applied.entities import bio_tags, entity_scores, find_entities
from .applied.experiments import mean_interval, sweep
from .applied.fast_classifier import FastClassifier, adversarial_loss
from .applied.few_rows import FewRowsClassifier
from .applied.llama import Llama
from .applied.lora import add_lora, merge_lora
from .applied.lstm import LSTMClassifier
from .applied.metrics import ClassReport, class_report
from .applied.ngrams import common_ngrams
from .applied.public_data.dates import date_pairs
from .applied.public_data.news_and_reviews import (
    LABEL_GLOSS,
    load_news,
    load_news_large,
    load_reviews,
)
from .applied.public_data.poems import load_poems
from .applied.public_data.pretrained import (
    BERT_FILES,
    find_bert,
    load_bert,
    load_decoder,
    local_bert,
)
from .applied.public_data.recall import RECALL_VOCAB, recall_task
from .applied.public_data.sentence_pairs import load_sentence_pairs
from .applied.public_data.tagged_news import load_tagged_news
from .applied.quantisation import quantise_int8
from .applied.save_and_load import load_lora, load_model, save_lora, save_model
from .applied.splits import grouped_split, stratified_split
from .applied.subwords import Subwords
from .applied.tagging import CRF, Tagger
from .applied.text_classifier import TextClassifier
from .applied.train_classifier import train_classifier
from .applied.user_files import (
    read_labelled,
    read_pairs,
    read_tagged,
    read_texts,
    write_predictions,
)
from .applied.user_files.vectors import read_vectors
from .core.attention import (
    KeyValueCache,
    MultiHeadAttention,
    attention,
    fused_attention,
    join_heads,
    masked_mean,
    padding_mask,
    split_heads,
    subsequent_mask,
)
from .core.decoding import beam_search, generate, greedy_decode, read_prefix, sampling_probabilities
from .core.models import EncoderDecoder, LanguageModel, TransformerClassifier
from .core.positions import LearnedPositions, PositionalEncoding, TokenEmbedding, rope, sinusoids
from .core.text import TextDataset, Vocabulary, make_batches, make_pair_batches, pad, split
from .core.training import (
    classification_accuracy,
    classification_loss,
    count_target_tokens,
    evaluate,
    fit,
    teacher_forcing_loss,
    warmup_cosine,
)
from .core.transformer import Decoder, DecoderLayer, Encoder, EncoderLayer, FeedForward
from .support.devices import pick_device
from .support.endings import NonFiniteLossError
from .support.history import History
from .support.language import set_language
from .support.progress_bars import progress

if TYPE_CHECKING:
    from .course.checking import Feedback, check
    from .course.grading.asserting import assert_passes
    from .course.mysteries import mystery
    from .course.pieces import my_pieces
    from .course.progress import course_progress
    from .diagnosis import Finding, Report, diagnose, diagnose_data, diagnose_history
    from .diagnosis.faults import troubleshooting_table

_ON_FIRST_USE = {
    "course.checking": ("Feedback", "check"),
    "course.grading.asserting": ("assert_passes",),
    "course.mysteries": ("mystery",),
    "course.pieces": ("my_pieces",),
    "course.progress": ("course_progress",),
    "diagnosis": ("Finding", "Report", "diagnose", "diagnose_data", "diagnose_history"),
    "diagnosis.faults": ("troubleshooting_table",),
}

__all__ = [
    "BERT_FILES", "Bert", "CRF", "ClassReport", "Decoder", "DecoderLayer", "Encoder",
    "EncoderDecoder", "EncoderLayer", "FastClassifier", "FeedForward", "Feedback",
    "FewRowsClassifier", "Finding", "History", "KeyValueCache", "LABEL_GLOSS", "LSTMClassifier",
    "LanguageModel", "LearnedPositions", "Llama", "MultiHeadAttention", "NgramBaseline",
    "NonFiniteLossError", "PositionalEncoding", "RECALL_VOCAB", "Report", "Subwords", "Tagger",
    "TextClassifier", "TextDataset", "TokenEmbedding", "TransformerClassifier", "Vocabulary",
    "add_lora", "adversarial_loss", "assert_passes", "attention", "augment", "beam_search",
    "bio_tags", "check", "class_report", "classification_accuracy", "classification_loss",
    "common_ngrams", "count_target_tokens", "course_progress", "date_pairs", "diagnose",
    "diagnose_data", "diagnose_history", "entity_scores", "evaluate", "fill_blanks", "find_bert",
    "find_entities", "fit", "fused_attention", "generate", "greedy_decode", "grouped_split",
    "join_heads", "load_bert", "load_decoder", "load_lora", "load_model", "load_news",
    "load_news_large", "load_poems", "load_reviews", "load_sentence_pairs", "load_tagged_news",
    "local_bert", "make_batches", "make_pair_batches", "masked_mean", "mean_interval",
    "median_seconds", "merge_lora", "my_pieces", "mystery", "pad", "padding_mask", "peak_memory",
    "pick_device", "progress", "prune_units", "quantise_int8", "read_labelled", "read_pairs",
    "read_prefix", "read_tagged", "read_texts", "read_vectors", "recall_task", "rope",
    "sampling_probabilities", "save_lora", "save_model", "set_language", "sinusoids", "split",
    "split_heads", "stratified_split", "subsequent_mask", "sweep", "teacher_forcing_loss",
    "train_classifier", "troubleshooting_table", "warmup_cosine", "write_predictions",
]  # fmt: skip


def __getattr__(name: str) -> object:
    for module, names in _ON_FIRST_USE.items():
        if name in names:
            return getattr(import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__]
