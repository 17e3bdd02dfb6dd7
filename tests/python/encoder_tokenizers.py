"""Small WordPiece and Unigram tokenizers, and their form in a GGUF file."""

import base64
import functools
import io
import json

import sentencepiece
from gguf import TokenType
from tokenizer_support import generate_texts
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

BERT_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
ROBERTA_TOKENS = ["<s>", "<pad>", "</s>", "<unk>"]

SCRIPTS = [
    "The café's naïve coöperation — “quoted”… don't, do not; İstanbul ΟΔΥΣΣΕΥΣ Straße ﬁn №５ ㍿",
    "Съешь ещё этих мягких французских булок. Їжак, ґанок; Ξεσκεπάζω την ψυχοφθόρα βδελυγμία",
    "北京欢迎你，𠮷野家。いろはにほへと ｶﾞｷﾞ ガギ が 다람쥐 헌 쳇바퀴에 타고파 한",
    "نَصٌّ حكيمٌ له سِرٌّ قاطِعٌ ﷺ ١٢٣ می‌خواهم דָּג סַקְרָן שָׁט",
    "ऋषियों को सताने वाले क्षत्रिय ज़रा বাংলা ভাষা தமிழ் மொழி ಕನ್ನಡ മലയാളം",
    "เป็นมนุษย์สุดประเสริฐ น้ำ ພາສາລາວ ភាសាខ្មែរ မြန်မာ བོད་སྐད ქართული Հայերեն አማርኛ",
    "Tiếng Việt ở đây Vie\u0302\u0323t 👩‍👩‍👧 🇫🇷🇩🇪 ©️ 1️⃣ a\u00adb\u200bc\ufeff\ufffd\x00\x7f\r\nz",
    "aaaaaaa ....... ------- 0000000 hahahahaha !!!!! wwwww zzzzzzz " + "x" * 100 + " " + "y" * 101,
]


@functools.cache
def _trained():
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(generate_texts(600, seed=0, rare=0) + SCRIPTS[:3]),
        model_writer=model,
        vocab_size=400,
        hard_vocab_limit=False,
        num_threads=1,
        minloglevel=2,
    )
    return model.getvalue()


def _scored_pieces():
    trained = sentencepiece.SentencePieceProcessor(model_proto=_trained())
    return [(trained.id_to_piece(i), trained.get_score(i)) for i in range(3, len(trained))]


def character_map():
    """SentencePiece's own NFKC rules, as XLM-RoBERTa has them."""
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    return ModelProto.FromString(_trained()).normalizer_spec.precompiled_charsmap


def wordpiece_tokenizer(**normalizer_options):
    pieces = [p[1:] if p[0] == "▁" else "##" + p for p, _ in _scored_pieces() if p != "▁"]
    pieces += [*"abcdefghijklmnopqrstuvwxyz.,!?'-中", *(f"##{c}" for c in "aeiouxy")]
    vocabulary = {piece: i for i, piece in enumerate(dict.fromkeys(BERT_TOKENS + pieces))}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.add_special_tokens(BERT_TOKENS)
    tokenizer.normalizer = normalizers.BertNormalizer(**normalizer_options)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.decoder = decoders.WordPiece()
    return tokenizer


def unigram_tokenizer(byte_fallback=False):
    pieces = [(token, 0.0) for token in ROBERTA_TOKENS] + _scored_pieces()
    pieces += [(f"<0x{byte:02X}>", 0.0) for byte in range(0xF0 * byte_fallback)]
    tokenizer = Tokenizer(models.Unigram(pieces, 3, byte_fallback))
    tokenizer.add_special_tokens(ROBERTA_TOKENS)
    tokenizer.normalizer = normalizers.Precompiled(character_map())
    steps = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    tokenizer.decoder = decoders.Metaspace()
    return tokenizer


def gguf_keys(tokenizer):
    """The keys under tokenizer.ggml, as llama.cpp's converter writes them."""
    layout = json.loads(tokenizer.to_str())
    tokens = [tokenizer.id_to_token(i) for i in range(tokenizer.get_vocab_size())]
    added = {token["content"] for token in layout["added_tokens"]}
    types = [int(TokenType.CONTROL if token in added else TokenType.NORMAL) for token in tokens]
    if layout["model"]["type"] == "WordPiece":
        marked = [t if t in added else t[2:] if t[:2] == "##" else "▁" + t for t in tokens]
        roles = {"unknown": "[UNK]", "bos": "[CLS]", "seperator": "[SEP]", "padding": "[PAD]"}
        keys = {"model": "bert", "tokens": marked, "token_type_count": 2}
    else:
        roles = {"unknown": "<unk>", "bos": "<s>", "eos": "</s>", "seperator": "</s>"}
        keys = {"model": "t5", "tokens": tokens, "token_type_count": 1}
        keys["scores"] = [score for _, score in layout["model"]["vocab"]]
        keys["precompiled_charsmap"] = base64.b64decode(
            layout["normalizer"]["precompiled_charsmap"]
        )
        flags = ["add_space_prefix", "remove_extra_whitespaces", "add_bos_token", "add_eos_token"]
        keys |= dict.fromkeys(flags, True)
    ids = {f"{role}_token_id": tokens.index(token) for role, token in roles.items()}
    return {**keys, **ids, "token_type": types}
