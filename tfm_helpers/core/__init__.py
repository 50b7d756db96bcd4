"""The Transformer. Read the files in this order, which is that of the chapters:

attention.py    scaled dot-product attention, masks, heads and the cache   02, 03, 06, 10
positions.py    embeddings, sinusoids, learned positions and RoPE          04
transformer.py  the feed-forward network, the encoder and the decoder      05, 07
models.py       a classifier, an encoder-decoder and a language model      07, 08, 14
text.py         the vocabulary, batches and splits                         04, 08
training.py     the loop, its step and its schedule                        08
decoding.py     greedy decoding, sampling and beam search                  07, 14, 15

To follow a text from its ids to its logits, start at `TransformerClassifier.forward` in models.py.
"""
