"""The library that the course builds by hand and then uses.

The names listed here, and those of `tfm_helpers.plots`, are public. The modules behind them are
there to be read, and may move.
"""

from .course.checking import Feedback, check
from .course.grading.asserting import assert_passes
from .course.mysteries import mystery
from .course.record import course_progress
from .data.augment import augment
from .data.batching import TextDataset, make_batches, pad
from .data.bio import bio_tags, find_entities
from .data.dates import date_pairs
from .data.files import read_labelled, read_tagged, read_texts, write_predictions
from .data.grouping import grouped_split
from .data.pair_batches import make_pair_batches
from .data.poems import load_poems
from .data.pretrained import BERT_FILES, find_bert, load_bert, local_bert
from .data.public import LABEL_GLOSS, load_news, load_news_large, load_reviews
from .data.recall import RECALL_VOCAB, recall_task
from .data.sentence_pairs import load_sentence_pairs
from .data.splits import split, stratified_split
from .data.subwords import Subwords
from .data.tagged_news import load_tagged_news
from .data.vectors import read_vectors
from .data.vocabulary import Vocabulary
from .inference.beam_search import beam_search
from .inference.blanks import fill_blanks
from .inference.decoding import greedy_decode
from .inference.generation import generate, read_prefix
from .inference.memory import peak_memory
from .inference.pruning import prune_units
from .inference.quantisation import quantise_int8
from .inference.sampling import sampling_probabilities
from .inference.timing import median_seconds
from .language import set_language
from .layers.attention import attention, fused_attention
from .layers.cache import KeyValueCache
from .layers.crf import CRF
from .layers.decoder import Decoder, DecoderLayer
from .layers.embedding import TokenEmbedding
from .layers.encoder import Encoder, EncoderLayer
from .layers.feed_forward import FeedForward
from .layers.masks import masked_mean, padding_mask, subsequent_mask
from .layers.multi_head import MultiHeadAttention, join_heads, split_heads
from .layers.ngrams import common_ngrams
from .layers.positions import LearnedPositions, PositionalEncoding, rope, sinusoids
from .models.bert import Bert
from .models.classifier import TransformerClassifier
from .models.encoder_decoder import EncoderDecoder
from .models.fast_classifier import FastClassifier
from .models.language_model import LanguageModel
from .models.lstm import LSTMClassifier
from .models.tagger import Tagger
from .progress_bars import progress
from .training.adversarial import adversarial_loss
from .training.baseline import NgramBaseline
from .training.devices import pick_device
from .training.diagnosis import Finding, Report, diagnose, diagnose_data, diagnose_history
from .training.diagnosis.faults import troubleshooting_table
from .training.entity_scores import entity_scores
from .training.failures import NonFiniteLossError
from .training.history import History
from .training.loop import fit
from .training.metrics import ClassReport, class_report
from .training.objectives import classification_accuracy, classification_loss, evaluate
from .training.recipe import train_classifier
from .training.schedule import warmup_cosine
from .training.sequences import count_target_tokens, teacher_forcing_loss
from .training.sweeps import mean_interval, sweep
from .training.text_classifier import TextClassifier

__all__ = [
    "BERT_FILES",
    "Bert",
    "CRF",
    "ClassReport",
    "Decoder",
    "DecoderLayer",
    "Encoder",
    "EncoderDecoder",
    "EncoderLayer",
    "FastClassifier",
    "FeedForward",
    "Feedback",
    "Finding",
    "History",
    "KeyValueCache",
    "LABEL_GLOSS",
    "LSTMClassifier",
    "LanguageModel",
    "LearnedPositions",
    "MultiHeadAttention",
    "NgramBaseline",
    "NonFiniteLossError",
    "PositionalEncoding",
    "RECALL_VOCAB",
    "Report",
    "Subwords",
    "Tagger",
    "TextClassifier",
    "TextDataset",
    "TokenEmbedding",
    "TransformerClassifier",
    "Vocabulary",
    "adversarial_loss",
    "assert_passes",
    "attention",
    "augment",
    "beam_search",
    "bio_tags",
    "check",
    "class_report",
    "classification_accuracy",
    "classification_loss",
    "common_ngrams",
    "count_target_tokens",
    "course_progress",
    "date_pairs",
    "diagnose",
    "diagnose_data",
    "diagnose_history",
    "entity_scores",
    "evaluate",
    "fill_blanks",
    "find_bert",
    "find_entities",
    "fit",
    "fused_attention",
    "generate",
    "greedy_decode",
    "grouped_split",
    "join_heads",
    "load_bert",
    "load_news",
    "load_news_large",
    "load_poems",
    "load_reviews",
    "load_sentence_pairs",
    "load_tagged_news",
    "local_bert",
    "make_batches",
    "make_pair_batches",
    "masked_mean",
    "mean_interval",
    "median_seconds",
    "mystery",
    "pad",
    "padding_mask",
    "peak_memory",
    "pick_device",
    "progress",
    "prune_units",
    "quantise_int8",
    "read_labelled",
    "read_prefix",
    "read_tagged",
    "read_texts",
    "read_vectors",
    "recall_task",
    "rope",
    "sampling_probabilities",
    "set_language",
    "sinusoids",
    "split",
    "split_heads",
    "stratified_split",
    "subsequent_mask",
    "sweep",
    "teacher_forcing_loss",
    "train_classifier",
    "troubleshooting_table",
    "warmup_cosine",
    "write_predictions",
]
