"""Writes the Unicode tables in src/text/unicode/.

Models were trained on what the `tokenizers` package makes of a text, and that package mixes
Unicode versions: one in its regex engine, others in Rust's libraries, and 9.0 for NFC. So the
package itself is asked about every code point.

The tables decide token ids, so tables that differ raise the number of the text rules.
"""

import re
import struct
import textwrap
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

import tokenizers
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers

FOLDER = Path(__file__).resolve().parents[1] / "src/text/unicode"
CHARACTERS = [chr(code) for code in range(0x110000) if not 0xD800 <= code <= 0xDFFF]

# The enum of graphemes.c.
OTHER, CONTROL, PREPEND, SPACING_MARK, EXTEND, CONJUNCT_EXTEND, LINKER, JOINER = range(8)
CONSONANT, PICTOGRAPH, LEAD, VOWEL, TRAIL, OPEN_SYLLABLE, CLOSED_SYLLABLE = range(8, 15)

# The marks of the lowest and the highest combining class.
LOWEST_MARK, HIGHEST_MARK = "\u0334", "\u0345"


def matching(pattern: str) -> set[str]:
    keep = normalizers.Replace(Regex(f"[^{pattern}]+"), "")
    return set(keep.normalize_str("".join(CHARACTERS)))


def digits() -> set[str]:
    """What the Digits step splits off."""
    split = pre_tokenizers.Digits(individual_digits=True).pre_tokenize_str
    return {character for character in CHARACTERS if len(split(character * 2)) == 2}


def word_characters() -> set[str]:
    """What keeps a `single_word` token from matching when it comes next."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.add_tokens([AddedToken("<token>", single_word=True)])
    return {c for c in CHARACTERS if not tokenizer.encode("<token>" + c).ids}


def as_bits(classes: list[set[str]]) -> dict[str, int]:
    bits: dict[str, int] = {}
    for position, members in enumerate(classes):
        for character in members:
            bits[character] = bits.get(character, 0) | 1 << position
    return bits


def class_bits() -> dict[str, int]:
    """In the order of the SB_CLASS_* bits."""
    classes = [
        matching(r"\p{Lu}\p{Lt}"),
        matching(r"\p{Ll}"),
        matching(r"\p{Lm}\p{Lo}"),
        matching(r"\p{M}"),
        matching(r"\p{N}"),
        matching(r"\s"),
        digits(),
        word_characters(),
    ]
    return as_bits(classes)


def bert_step(option: str) -> str:
    """What one option of BertNormalizer makes of all characters."""
    options = dict.fromkeys(["clean_text", "handle_chinese_chars", "strip_accents", "lowercase"])
    step = normalizers.BertNormalizer(**{name: name == option for name in options})
    return str(step.normalize_str("".join(CHARACTERS)))


def bert_punctuation() -> set[str]:
    words = pre_tokenizers.BertPreTokenizer().pre_tokenize_str("aa".join(CHARACTERS))
    return {word for word, _ in words[:-1] if len(word) == 1}


def trait_bits() -> dict[str, int]:
    """In the order of the SB_TRAIT_* bits."""
    cleaned = bert_step("clean_text")
    # It turns some spaces into U+0020, and drops those that are controls too.
    spaces = {c for c in matching(r"\s") if normalizers.BertNormalizer().normalize_str(c)}
    decomposed = normalizers.NFD().normalize_str("".join(CHARACTERS))
    traits = [
        set(CHARACTERS) - set(cleaned) - spaces,
        set(re.findall(" (.) ", bert_step("handle_chinese_chars"))),
        set(decomposed) - set(bert_step("strip_accents")),
        bert_punctuation(),
        matching(r"\p{P}\p{S}"),
        matching(r"\p{Han}"),
    ]
    return as_bits(traits)


def counting_map() -> bytes:
    """A character map in which every first byte is a key. It writes one "x" for a grapheme of up to
    five bytes, and one for each character of a longer one."""
    keys = [(256 ^ byte ^ 512) << 10 | 1 << 8 | byte for byte in range(256)]
    units = [256 << 10, *[0] * 255, *keys, *[1 << 31] * 256]
    return struct.pack(f"<I{len(units)}I", 4 * len(units), *units) + b"x\0"


def grapheme_kinds() -> dict[str, int]:
    """As far as a character map can tell them apart."""
    count = normalizers.Precompiled(counting_map()).normalize_str
    consonant, linker, joiner, pictograph, mark = "\u0915", "\u094d", "\u200d", "\u00a9", "\u0301"

    def joins_last(text: str) -> bool:
        """A short last grapheme would take the mark in, and a long one counts it."""
        return len(count(text + mark)) > len(count(text))

    def kind(c: str) -> int:
        if len(count("a" + c)) == 1:
            if joins_last(consonant + c + consonant):
                return LINKER
            if joins_last(consonant + linker + c + consonant):
                return JOINER if c == joiner else CONJUNCT_EXTEND
            return EXTEND if joins_last(pictograph + c + joiner + pictograph) else SPACING_MARK
        if len(count(c + "a")) == 1:
            return PREPEND
        if len(count("\u0600" + c)) == 2 and len(c.encode()) < 4:
            return CONTROL
        if joins_last(c + linker + consonant):
            return CONSONANT
        return PICTOGRAPH if joins_last(c + joiner + pictograph) else OTHER

    kinds = {
        c: kind(c) for c in CHARACTERS[1:] if c < "\U00020000" or "\U000e0000" <= c < "\U000e1000"
    }
    jamo = {"HANGUL CHOSEONG": LEAD, "HANGUL JUNGSEONG": VOWEL, "HANGUL JONGSEONG": TRAIL}
    for c in CHARACTERS[:0xD800]:
        if "가" <= c <= "힣":
            kinds[c] = CLOSED_SYLLABLE if (ord(c) - ord("가")) % 28 else OPEN_SYLLABLE
        kinds[c] = jamo.get(" ".join(unicodedata.name(c, "").split()[:2]), kinds.get(c, CONTROL))
    return kinds


def lower_cases() -> dict[str, str]:
    lowered = normalizers.Lowercase().normalize_str("\0".join(CHARACTERS[1:])).split("\0")
    return {c: lower for c, lower in zip(CHARACTERS[1:], lowered, strict=True) if lower != c}


def combining_classes() -> dict[str, int]:
    """Of the marks that the package reorders. Unicode never changes a class once it is given."""
    decompose = normalizers.NFD().normalize_str

    def is_reordered(mark: str) -> bool:
        return any(decompose(text) != text for text in (mark + LOWEST_MARK, HIGHEST_MARK + mark))

    marks = filter(unicodedata.combining, CHARACTERS)
    return {mark: unicodedata.combining(mark) for mark in marks if is_reordered(mark)}


def decompositions() -> dict[str, str]:
    """One step of each canonical decomposition that the package knows, without Hangul."""
    decompose = normalizers.NFD().normalize_str
    steps = {}
    for character in CHARACTERS:
        codes = unicodedata.decomposition(character)
        if codes and not codes.startswith("<") and decompose(character) != character:
            steps[character] = "".join(chr(int(code, 16)) for code in codes.split())
    return steps


def runs(values: dict[str, int]) -> Iterator[str]:
    previous = None
    for code in range(0x110000):
        value = values.get(chr(code), 0)
        if value != previous:
            yield hex(code << 8 | value)
        previous = value


def pack(*characters: str) -> str:
    high, middle, low = (ord(character or "\0") for character in characters)
    return hex(high << 42 | middle << 21 | low)


def array(kind: str, name: str, items: Iterable[str], counted: bool = True) -> str:
    rows = textwrap.fill(
        ", ".join(items) + ",", width=100, initial_indent="    ", subsequent_indent="    "
    )
    text = f"const {kind} sb_unicode_{name}[] = {{\n{rows}\n}};\n"
    if counted:
        text += f"const size_t sb_unicode_{name}_count = SB_COUNT(sb_unicode_{name});\n"
    return text


def write(name: str, *arrays: str) -> None:
    preamble = (
        f"/* Generated by tools/{Path(__file__).name} from tokenizers {tokenizers.__version__}."
        " Do not edit.\n"
        " * Derived from the Unicode Character Database, under"
        " the Unicode License v3: see NOTICE. */\n"
        '#include "text/unicode/tables.h"\n\n#include "base/util.h"\n\n'
        "/* clang-format off */\n"
    )
    (FOLDER / name).write_text(preamble + "\n".join(arrays))


def write_bit_tables(name: str, plural: str, bits: dict[str, int]) -> None:
    ascii_bits = (hex(bits.get(chr(code), 0)) for code in range(128))
    write(
        f"{name}_tables.c",
        array("uint8_t", f"ascii_{plural}", ascii_bits, counted=False),
        array("uint32_t", f"{name}_runs", runs(bits)),
    )


def write_nfc_tables() -> None:
    steps = decompositions()
    compose = normalizers.NFC().normalize_str

    pairs = sorted((parts, whole) for whole, parts in steps.items() if compose(parts) == whole)
    write(
        "composition_tables.c",
        array("uint32_t", "combining_runs", runs(combining_classes())),
        array("uint64_t", "compositions", (pack(*parts, whole) for parts, whole in pairs)),
    )
    write(
        "decomposition_table.c",
        array("uint64_t", "decompositions", (pack(c, p[0], p[1:]) for c, p in steps.items())),
    )


if __name__ == "__main__":
    write_bit_tables("class", "classes", class_bits())
    write_bit_tables("trait", "traits", trait_bits())
    write_nfc_tables()
    write("grapheme_table.c", array("uint32_t", "grapheme_runs", runs(grapheme_kinds())))
    cases = (pack(c, lower[0], lower[1:]) for c, lower in lower_cases().items())
    write("case_table.c", array("uint64_t", "lower_cases", cases))
