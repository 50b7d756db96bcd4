"""The library that the course builds by hand and then uses.

The names listed here, and those of `tfm_helpers.plots`, are public. The modules behind them are
there to be read, and may move.
"""

from .course.checking import Feedback, check
from .data.batching import TextDataset, make_batches, pad
from .data.public import LABEL_GLOSS, load_news
from .data.splits import split
from .data.vocabulary import Vocabulary
from .layers.attention import attention, fused_attention
from .layers.cache import KeyValueCache
from .layers.decoder import Decoder, DecoderLayer
from .layers.embedding import TokenEmbedding
from .layers.encoder import Encoder, EncoderLayer
from .layers.feed_forward import FeedForward
from .layers.masks import masked_mean, padding_mask, subsequent_mask
from .layers.multi_head import MultiHeadAttention, join_heads, split_heads
from .layers.positions import LearnedPositions, PositionalEncoding, rope, sinusoids
from .models.classifier import TransformerClassifier
from .models.encoder_decoder import EncoderDecoder
from .models.language_model import LanguageModel
from .models.lstm import LSTMClassifier
from .progress_bars import progress
from .training.baseline import NgramBaseline
from .training.devices import pick_device
from .training.failures import NonFiniteLossError
from .training.history import History
from .training.loop import fit
from .training.objectives import classification_accuracy, classification_loss, evaluate
from .training.recipe import train_classifier
from .training.schedule import warmup_cosine
from .training.text_classifier import TextClassifier

__all__ = [
    "Decoder",
    "DecoderLayer",
    "Encoder",
    "EncoderDecoder",
    "EncoderLayer",
    "FeedForward",
    "Feedback",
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
    "TextClassifier",
    "TextDataset",
    "TokenEmbedding",
    "TransformerClassifier",
    "Vocabulary",
    "attention",
    "check",
    "classification_accuracy",
    "classification_loss",
    "evaluate",
    "fit",
    "fused_attention",
    "join_heads",
    "load_news",
    "make_batches",
    "masked_mean",
    "pad",
    "padding_mask",
    "pick_device",
    "progress",
    "rope",
    "sinusoids",
    "split",
    "split_heads",
    "subsequent_mask",
    "train_classifier",
    "warmup_cosine",
]
