/* A family of models: its names, where each format keeps its parts, and how its config is read. */
#ifndef SB_MODEL_FAMILY_H
#define SB_MODEL_FAMILY_H

#include "model/config.h"
#include "model/keys/keys.h"

/* Where a canonical row or column of a part is stored. */
typedef uint32_t sb_permutation(sb_site at, uint32_t canonical);

/* Where a file keeps a part. In a list of these, which ends with {0}, parts of one name are fused
 * into one tensor, in the list's order. Of several origins for one part, the first that the file
 * has in the right shape is taken. */
typedef struct {
    sb_part part;

    /* What follows a layer's number, less ".weight". A '#' stands for the number of a copy, and
     * without one the copies are stacked. */
    const char *name;
    bool bare;        /* ".weight" does not follow */
    bool outside;     /* though it is a layer's, its name has no layer's number */
    const char *bias; /* NULL, or the bias's name if it is not NAME.bias */
    bool outermost;   /* it lies beside the base model, as lm_head does */

    sb_extent *groups; /* NULL, or the fused parts take turns this many times */
    /* NULL, or the copies lie in one matrix, in which each has a band of this many stored rows and
     * starts at `band_offset` (NULL: 0). Other parts of the name share the band. */
    sb_extent *band, *band_offset;
    bool transposed; /* a matrix is [inputs, outputs] */
    bool reshaped;   /* any shape with as many elements will do */
    sb_permutation *stored_row, *stored_column;
    sb_extent *stored_rows; /* NULL, or the tensor has so many, of which stored_row picks some */

    bool plain_gain;         /* in spite of the family's hf_gain_less_one */
    float (*convert)(float); /* NULL, or what makes a stored value of a vector canonical */
} sb_origin;

enum { SB_MOST_DERIVED = 64 };

typedef struct {
    const char *name;         /* Hugging Face's model_type */
    const char *wrapper_name; /* NULL, or that of a model that holds this one as text_config */
    bool wrapper_ties;        /* that model's tie_word_embeddings defaults to true */
    const char *gguf_name;    /* NULL: GGUF files it under another family */
    bool layer_norm;          /* norms subtract the mean */
    bool pools;               /* a model of it can be an embedder or a reranker */

    const sb_origin *hf;   /* the family has the parts that are named here */
    const char *hf_prefix; /* NULL, or what names may start with besides the usual prefixes */
    const char *hf_layers; /* what comes before a layer's number; NULL: "layers" */
    bool hf_gain_less_one; /* a norm stores its gain minus 1 */

    const sb_origin *gguf; /* NULL, or the parts that are not as their rows name them */
    bool gguf_rope_pairs;  /* the rows of Q and K are in the order of sb_rope_pairs() */

    /* Whether a part that the family has is absent there. May be NULL. */
    bool (*omits)(sb_site at, sb_part part);

    /* Whether a layer's tensor, named from after the layer's number, has no use. May be NULL. */
    bool (*ignores)(sb_site at, const char *name);

    /* For a layer's tensor that holds 64-bit integers which follow from the config: writes them,
     * and returns how many. The file's must be the same. May be NULL. */
    size_t (*derives)(sb_site at, const char *name, uint64_t values[SB_MOST_DERIVED]);

    /* JSON: what transformers assumes for an absent key. A null is not absent. */
    const char *hf_defaults;

    /* These get a started config. A key that could change the answers is refused afterwards, unless
     * they have asked for it. A family that only GGUF tells apart has no read_hf. */
    void (*read_hf)(sb_keys keys, sb_config *config);
    void (*read_gguf)(sb_keys keys, sb_config *config);

    /* NULL, or whether a file is this family's, though another has the same gguf_name. */
    bool (*claims_gguf)(sb_keys keys);

    /* Makes the config of sb_config_small() use what is special about the family, with rows that
     * are multiples of `block`. Golden digests depend on it. Its reals are literals, so that no
     * floating-point mode touches them. */
    void (*make_small)(sb_config *config, uint32_t block);
} sb_family;

#define SB_FAMILY(constant, name) extern const sb_family sb_##name##_family;
#include "model/families/list.h"
#undef SB_FAMILY

const sb_family *sb_family_of(sb_arch arch);
bool sb_family_has(const sb_family *family, sb_part part);

/* Hugging Face's model_type. */
const char *sb_arch_name(sb_arch arch);

/* llama.cpp's order of the rows of a head, in which RoPE turns neighbours. */
uint32_t sb_rope_pairs(sb_site at, uint32_t canonical);

#endif
