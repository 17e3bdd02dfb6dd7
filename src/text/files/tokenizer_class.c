#include "text/files/tokenizer_class.h"

#include "base/util.h"

typedef sb_class_setting setting;

static sb_status read_flag(const setting *in, const char *key, bool *flag) {
    return sb_json_read_flag(in->config, key, flag, in->error);
}

static sb_status apply_sentencepiece(const setting *in, bool is_code) {
    sb_tokenizer *tokenizer = in->tokenizer;
    bool adds_space = true, legacy = false;
    SB_TRY(read_flag(in, "add_prefix_space", &adds_space));
    SB_TRY(read_flag(in, "legacy", &legacy));
    sb_prefix_rule prefix = legacy && !is_code ? SB_PREFIX_ALWAYS : SB_PREFIX_FIRST;
    sb_split_step mark = {.kind = SB_SPLIT_MARK_SPACES,
                          .prefix = adds_space ? prefix : SB_PREFIX_NEVER,
                          .literal = SB_LITERAL(SB_SPACE_MARK)};
    sb_normalizer_free(&tokenizer->normalizer);
    tokenizer->pretokenizer = (sb_pretokenizer){.steps = {mark}, .count = 1};
    tokenizer->bpe.byte_fallback = tokenizer->bpe.fuse_unknown = true;
    tokenizer->bpe.ignore_merges = false;
    tokenizer->decoder =
        (sb_decoder){.byte_fallback = true, .from = mark.literal, .to = SB_LITERAL(" ")};
    if (adds_space || is_code) {
        tokenizer->decoder.strip = SB_LITERAL(" ");
        tokenizer->decoder.strip_count = 1;
    }
    return SB_OK;
}

static sb_status apply_llama(const setting *in) {
    return apply_sentencepiece(in, false);
}

static sb_status apply_code_llama(const setting *in) {
    return apply_sentencepiece(in, true);
}

static const sb_split_step space_prefix = {
    .kind = SB_SPLIT_MARK_SPACES, .prefix = SB_PREFIX_ALWAYS, .literal = {" ", 1}};

/* The file's other steps stay. The class would drop them, but SmolLM2 names this class and was
 * trained with its digits apart. */
static sb_status apply_gpt2(const setting *in) {
    sb_tokenizer *tokenizer = in->tokenizer;
    bool adds_space = false;
    SB_TRY(read_flag(in, "add_prefix_space", &adds_space));
    sb_pretokenizer filed = tokenizer->pretokenizer;
    tokenizer->pretokenizer = (sb_pretokenizer){0};
    if (adds_space)
        SB_TRY(sb_pretokenizer_add(&tokenizer->pretokenizer, space_prefix, in->error));
    for (size_t i = 0; i < filed.count; i++)
        if (filed.steps[i].kind != SB_SPLIT_MARK_SPACES)
            SB_TRY(sb_pretokenizer_add(&tokenizer->pretokenizer, filed.steps[i], in->error));
    return SB_OK;
}

static sb_status apply_qwen(const setting *in, sb_pattern pattern) {
    sb_tokenizer *tokenizer = in->tokenizer;
    bool adds_space = false;
    SB_TRY(read_flag(in, "add_prefix_space", &adds_space));
    sb_split_step words = {.kind = SB_SPLIT_PATTERN, .pattern = pattern};
    tokenizer->pretokenizer =
        (sb_pretokenizer){.steps = {words, space_prefix}, .count = adds_space ? 2 : 1};
    tokenizer->bpe.ignore_merges = false;
    sb_normalizer_free(&tokenizer->normalizer);
    return sb_normalizer_add(&tokenizer->normalizer, (sb_normalizer_step){.kind = SB_NORMALIZE_NFC},
                             in->error);
}

static sb_status apply_qwen2(const setting *in) {
    return apply_qwen(in, SB_PATTERN_QWEN2);
}

static sb_status apply_qwen35(const setting *in) {
    return apply_qwen(in, SB_PATTERN_QWEN35);
}

static sb_status find_named(const setting *in, const char *name, sb_token *id) {
    *id = sb_tokenizer_find(in->tokenizer,
                            sb_piece_of_json(sb_json_member(in->special_tokens, name)));
    if (*id == SB_NO_TOKEN)
        return SB_FAIL(in->error, SB_ERR_FORMAT, "the %s is not in the vocabulary", name);
    return SB_OK;
}

static sb_status set_frames(const setting *in, const char *open_name, const char *close_name,
                            bool as_roberta) {
    sb_token open, close;
    SB_TRY(find_named(in, open_name, &open));
    SB_TRY(find_named(in, close_name, &close));
    sb_frames_set(&in->tokenizer->frames,
                  as_roberta ? SB_ROBERTA_FRAMES(open, close) : SB_BERT_FRAMES(open, close));
    return SB_OK;
}

static sb_status apply_wordpiece(const setting *in, bool as_roberta) {
    sb_tokenizer *tokenizer = in->tokenizer;
    sb_bert_options options = {true, true, true, true};
    SB_TRY(read_flag(in, "tokenize_chinese_chars", &options.spaces_ideographs));
    SB_TRY(read_flag(in, "do_lower_case", &options.lowers_case));
    options.strips_accents = options.lowers_case;
    SB_TRY(read_flag(in, "strip_accents", &options.strips_accents));
    sb_normalizer_free(&tokenizer->normalizer);
    tokenizer->pretokenizer = (sb_pretokenizer){0};
    tokenizer->wordpiece = SB_BERT_WORDPIECE;
    tokenizer->decoder = SB_BERT_DECODER;
    SB_TRY(sb_normalizer_add_bert(&tokenizer->normalizer, options, in->error));
    SB_TRY(sb_pretokenizer_add_bert(&tokenizer->pretokenizer, in->error));
    SB_TRY(find_named(in, "unk_token", &tokenizer->wordpiece.unknown));
    return set_frames(in, "cls_token", "sep_token", as_roberta);
}

static sb_status apply_bert(const setting *in) {
    return apply_wordpiece(in, false);
}

static sb_status apply_mpnet(const setting *in) {
    return apply_wordpiece(in, true);
}

static sb_status apply_roberta(const setting *in) {
    SB_TRY(apply_gpt2(in));
    return set_frames(in, "cls_token", "sep_token", true);
}

static sb_status apply_xlm_roberta(const setting *in) {
    enum { UNKNOWN = 3 };
    sb_tokenizer *tokenizer = in->tokenizer;
    bool adds_space = true;
    SB_TRY(read_flag(in, "add_prefix_space", &adds_space));
    /* Of the normaliser, only the map stays. */
    tokenizer->normalizer.steps[0] = (sb_normalizer_step){.kind = SB_NORMALIZE_MAP};
    tokenizer->normalizer.count = tokenizer->normalizer.map.compiled.length > 0;
    tokenizer->pretokenizer = (sb_pretokenizer){0};
    tokenizer->unigram.unknown = UNKNOWN;
    tokenizer->unigram.byte_fallback = false;
    tokenizer->decoder = SB_METASPACE_DECODER(adds_space);
    SB_TRY(sb_pretokenizer_add_marked_words(
        &tokenizer->pretokenizer, adds_space ? SB_PREFIX_ALWAYS : SB_PREFIX_NEVER, in->error));
    return set_frames(in, "bos_token", "eos_token", true);
}

static const sb_tokenizer_class classes[] = {
    {"LlamaTokenizer ", "", SB_PIECES_BPE, false, "llama", apply_llama},
    {"CodeLlamaTokenizer ", "", SB_PIECES_BPE, false, "llama", apply_code_llama},
    {"GPT2Tokenizer ", "", SB_PIECES_BPE, true, NULL, apply_gpt2},
    {"Qwen2Tokenizer ", "", SB_PIECES_BPE, true, NULL, apply_qwen2},
    {"Qwen3_5Tokenizer ", "qwen3_5_text qwen4 qwen4_text qwen4_moe qwen4_moe_text ", SB_PIECES_BPE,
     true, NULL, apply_qwen35},
    {"RobertaTokenizer ", "roberta ", SB_PIECES_BPE, true, "roberta", apply_roberta},
    {"BertTokenizer DistilBertTokenizer ElectraTokenizer ", "bert nomic_bert ", SB_PIECES_WORDPIECE,
     false, "bert", apply_bert},
    {"MPNetTokenizer ", "mpnet ", SB_PIECES_WORDPIECE, false, "mpnet", apply_mpnet},
    {"XLMRobertaTokenizer ", "xlm-roberta ", SB_PIECES_UNIGRAM, false, "roberta",
     apply_xlm_roberta},
};

/* AutoTokenizer does not heed the class that the folders of these model types name. */
static const char types_as_filed[] =
    "mistral ministral ministral3 mistral3 mixtral phi3 granite granitemoe granitemoehybrid "
    "granitemoeshared olmo2 olmo3 glm4 glm4_moe glm4_moe_lite modernbert ";
static const char types_as_qwen35[] = "qwen3_5 qwen3_5_moe qwen3_5_moe_text qwen4_exp ";

const sb_tokenizer_class *sb_tokenizer_class_find(const json_t *config,
                                                  const json_t *model_config) {
    const json_t *named = sb_json_member(config, "tokenizer_class");
    sb_string name =
        sb_piece_of_json(named ? named : sb_json_member(model_config, "tokenizer_class"));
    sb_string type = sb_piece_of_json(sb_json_member(model_config, "model_type"));
    if (sb_piece_is_among(type, types_as_filed))
        return NULL;
    if (sb_piece_is_among(type, types_as_qwen35))
        name = sb_string_of("Qwen3_5Tokenizer");
    if (name.length > 4 && memcmp(name.bytes + name.length - 4, "Fast", 4) == 0)
        name.length -= 4;
    for (size_t i = 0; i < SB_COUNT(classes); i++)
        if (name.length ? sb_piece_is_among(name, classes[i].names)
                        : sb_piece_is_among(type, classes[i].model_types))
            return &classes[i];
    return NULL;
}

bool sb_tokenizer_class_fits(const sb_tokenizer_class *kind, const sb_tokenizer *tokenizer) {
    return kind->model == tokenizer->model && kind->byte_level == tokenizer->bpe.byte_level;
}
