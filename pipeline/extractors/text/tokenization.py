"""One tokenizer interface over `tokenizers` and transformers, and the check for unknown tokens."""

import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from pipeline.errors import UserError
from pipeline.extractors.text.model_files import ModelFiles, require_support

UNLIMITED_LENGTH = 1 << 30
DEFAULT_TOKENIZER_CLASSES = {
    "bert": "BertTokenizer",
    "roberta": "RobertaTokenizer",
    "xlm-roberta": "XLMRobertaTokenizer",
}
GENERIC_TOKENIZER_CLASSES = ("PreTrainedTokenizer", "TokenizersBackend")  # tokenizer.json is used as it is
# (fraction, count): input is refused if its unknown tokens exceed both values of either pair. The count lets
# a short input contain a foreign name.
UNKNOWN_TOKEN_LIMITS = ((0.5, 0), (0.2, 10))
MULTILINGUAL_ENCODERS = (
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2 (extractor: sbert) or "
    "FacebookAI/xlm-roberta-base (extractor: roberta, or tune_text)"
)


@dataclass(frozen=True)
class TextTokenizer:
    encode: Callable[[list[str]], list[list[int]]]  # adds no special tokens, and never truncates
    prefix_ids: list[int]  # the special tokens before a sequence
    suffix_ids: list[int]  # the special tokens after a sequence
    unknown_id: int | None  # None if the vocabulary covers every input
    max_length: int = UNLIMITED_LENGTH
    padding_id: int = 0


def split_template(token_ids: list[int], special_mask: list[int]) -> tuple[list[int], list[int]]:
    """Return the special tokens before and after the content of an encoded sample."""
    content = np.flatnonzero(np.logical_not(special_mask))
    if not len(content):
        raise ValueError("its tokenizer returns no token for the text 'a'. Check its vocabulary files.")
    return token_ids[: content[0]], token_ids[content[-1] + 1 :]


def wrap_transformers_tokenizer(tokenizer: Any, *, split_special_tokens: bool) -> TextTokenizer:
    """With `split_special_tokens`, a literal "</s>" in the input is encoded as ordinary text."""
    sample = tokenizer("a", return_special_tokens_mask=True)
    options = {"add_special_tokens": False, "split_special_tokens": split_special_tokens, "verbose": False}
    return TextTokenizer(
        lambda texts: tokenizer(texts, **options)["input_ids"],
        *split_template(sample["input_ids"], sample["special_tokens_mask"]),
        unknown_id=tokenizer.unk_token_id,
        max_length=min(tokenizer.model_max_length, UNLIMITED_LENGTH),
        padding_id=tokenizer.pad_token_id or 0,
    )


def wrap_backend_tokenizer(tokenizer: Tokenizer, max_length: int = UNLIMITED_LENGTH) -> TextTokenizer:
    sample = tokenizer.encode("a")
    unknown_id: int | None
    if isinstance(tokenizer.model, models.Unigram):  # It does not expose `unk_id`.
        unknown_id = tokenizer.model.tokenize("\U0010fffd")[0].id
    else:
        unknown_id = tokenizer.token_to_id(tokenizer.model.unk_token) if tokenizer.model.unk_token else None
    return TextTokenizer(
        lambda texts: [
            encoding.ids for encoding in tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        ],
        *split_template(sample.ids, sample.special_tokens_mask),
        unknown_id=unknown_id,
        max_length=min(max_length, UNLIMITED_LENGTH),
    )


def configure_tokenizer(tokenizer: Tokenizer, class_name: str, config: dict[str, Any]) -> None:
    """Replace the components that transformers builds from `config` instead of reading tokenizer.json."""
    if class_name == "BertTokenizer":
        require_support(isinstance(tokenizer.model, models.WordPiece), "tokenizer model")
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        tokenizer.normalizer = normalizers.BertNormalizer(
            handle_chinese_chars=config.get("tokenize_chinese_chars", True),
            strip_accents=config.get("strip_accents"),
            lowercase=config.get("do_lower_case", True),
        )
    elif class_name == "RobertaTokenizer":
        require_support(isinstance(tokenizer.model, models.BPE) and not tokenizer.normalizer, "normalizer")
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(config.get("add_prefix_space", False))
    elif class_name == "XLMRobertaTokenizer":
        require_support(isinstance(tokenizer.model, models.Unigram), "tokenizer model")
        normalizer: Any = tokenizer.normalizer
        steps: Any = normalizer if isinstance(normalizer, normalizers.Sequence) else [normalizer]
        tokenizer.normalizer = next(
            (step for step in steps if isinstance(step, normalizers.Precompiled)), None
        )
        scheme = "always" if config.get("add_prefix_space", True) else "never"
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
            [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace(prepend_scheme=scheme)]
        )


def load_tokenizer(files: ModelFiles, *, split_special_tokens: bool) -> TextTokenizer:
    """Return the equivalent of `AutoTokenizer` for a BERT, RoBERTa or XLM-R model."""
    model_config, config = files.read_json("config.json"), files.read_json("tokenizer_config.json")
    default_class = DEFAULT_TOKENIZER_CLASSES[model_config["model_type"]]
    class_name = config.get("tokenizer_class") or model_config.get("tokenizer_class") or default_class
    class_name = class_name.removesuffix("Fast")
    require_support(class_name in (default_class, *GENERIC_TOKENIZER_CLASSES), "tokenizer_class")
    require_support(config.get("truncation_side", "right") == "right", "truncation_side")
    require_support(not {"add_bos_token", "add_eos_token", "auto_map"} & config.keys(), "tokenizer options")
    try:
        tokenizer = Tokenizer.from_file(str(path := files.get_path("tokenizer.json")))
    except Exception as error:
        # `tokenizers` raises the base class for a file that it cannot parse.
        if type(error) is not Exception:
            raise
        raise ValueError(f"{path.name} is not valid: {error}") from None
    for token_id, token in config.get("added_tokens_decoder", {}).items():
        require_support(tokenizer.token_to_id(token["content"]) == int(token_id), "added_tokens_decoder")
    configure_tokenizer(tokenizer, class_name, config)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = split_special_tokens or config.get("split_special_tokens", False)
    sample = tokenizer.encode("a")
    require_support(sum(sample.special_tokens_mask) == 2 and not any(sample.type_ids), "post_processor")
    return wrap_backend_tokenizer(tokenizer, int(config.get("model_max_length") or UNLIMITED_LENGTH))


def check_unknown_tokens(tokenizer: TextTokenizer, texts: Iterable[str], model: str) -> None:
    """Refuse `texts` in a script that the vocabulary lacks. Emoji, digits and punctuation are not counted."""
    if tokenizer.unknown_id is None or not (distinct_texts := set(texts)):
        return
    characters = set().union(*distinct_texts)
    non_letters = {ord(char): " " for char in characters if unicodedata.category(char)[0] not in "LM"}
    non_letters |= dict.fromkeys([0x20E3, 0xFE0E, 0xFE0F], " ")  # the combining marks of emoji
    letter_texts = [" ".join(text.translate(non_letters).split()) for text in distinct_texts]
    if all(len(set(word)) == 1 for text in letter_texts for word in text.split()):
        return  # Single letters are emoticons, as in (^ω^), and no evidence of a language.
    sequences = tokenizer.encode(letter_texts)
    token_count = sum(map(len, sequences))
    unknown_count = sum(sequence.count(tokenizer.unknown_id) for sequence in sequences)
    if any(unknown_count > max(fraction * token_count, count) for fraction, count in UNKNOWN_TOKEN_LIMITS):
        raise UserError(
            f"{unknown_count / token_count:.0%} of the text's tokens ({unknown_count:,} of {token_count:,}) "
            f"are unknown to model={model!r}: its vocabulary does not cover this language. "
            f"Train with a multilingual encoder, such as {MULTILINGUAL_ENCODERS}."
        )
