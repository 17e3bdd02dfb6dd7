#include "model/files/file_source.h"

#include "base/buffer.h"
#include "base/machine.h"
#include "base/util.h"

#include <stdio.h>
#include <string.h>

enum { NAME_SIZE = 128, SHAPE_TEXT_SIZE = 24 * SB_MAX_RANK };

static const char *const gguf_names[SB_PART_COUNT] = {
    [SB_PART_EMBEDDINGS] = "token_embd",
    [SB_PART_POSITIONS] = "position_embd",
    [SB_PART_FINAL_NORM] = "output_norm",
    [SB_PART_HEAD] = "output",
    [SB_PART_ATTENTION_NORM] = "attn_norm",
    [SB_PART_Q] = "attn_q",
    [SB_PART_K] = "attn_k",
    [SB_PART_V] = "attn_v",
    [SB_PART_Q_NORM] = "attn_q_norm",
    [SB_PART_K_NORM] = "attn_k_norm",
    [SB_PART_ATTENTION_OUTPUT] = "attn_output",
    [SB_PART_POST_ATTENTION_NORM] = "post_attention_norm",
    [SB_PART_MLP_NORM] = "ffn_norm",
    [SB_PART_GATE] = "ffn_gate",
    [SB_PART_UP] = "ffn_up",
    [SB_PART_DOWN] = "ffn_down",
    [SB_PART_ROUTER] = "ffn_gate_inp",
    [SB_PART_EXPERT_GATE] = "ffn_gate_exps",
    [SB_PART_EXPERT_UP] = "ffn_up_exps",
    [SB_PART_EXPERT_DOWN] = "ffn_down_exps",
    [SB_PART_POST_MLP_NORM] = "post_ffw_norm",
};

static const sb_architecture *architecture_of(const sb_file_source *self) {
    return sb_architecture_of(self->config->arch);
}

static bool is_fused_qkv(const sb_file_source *self, sb_part part) {
    return architecture_of(self)->fused_qkv && part >= SB_PART_Q && part <= SB_PART_V;
}

/* Writes the weight's name in this format, and returns the tensor of that name, if any. */
static sb_stored_tensor *find_weight(const sb_file_source *self, const sb_weight *weight,
                                     char name[NAME_SIZE]) {
    const sb_architecture *architecture = architecture_of(self);
    const char *kind = weight->kind == SB_WEIGHT_BIAS ? "bias" : "weight";
    const char *part = !self->gguf                        ? architecture->parts[weight->part]
                       : is_fused_qkv(self, weight->part) ? "attn_qkv"
                                                          : gguf_names[weight->part];
    const char *layers = self->gguf ? "blk" : architecture->hf_layers;
    if (!sb_part_is_in_layer(weight->part))
        snprintf(name, NAME_SIZE, "%s%s.%s",
                 weight->part == SB_PART_HEAD ? self->head_prefix : self->prefix, part, kind);
    else if (sb_part_is_expert(weight->part) && !self->gguf)
        snprintf(name, NAME_SIZE, "%s%s.%u.mlp.experts.%u.%s.%s", self->prefix, layers,
                 weight->layer, weight->expert, part, kind);
    else
        snprintf(name, NAME_SIZE, "%s%s.%u.%s.%s", self->prefix, layers, weight->layer, part, kind);
    return sb_catalogue_find(self->catalogue, name);
}

static sb_stored_tensor *find_part(const sb_file_source *self, sb_part part) {
    char name[NAME_SIZE];
    return find_weight(self, &(sb_weight){.part = part}, name);
}

/* transformers 5 can stack a layer's experts, each with its gate's rows and then its up's. */
static sb_stored_tensor *find_hf_stack(const sb_file_source *self, const sb_weight *weight) {
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "%slayers.%u.mlp.experts.%s", self->prefix, weight->layer,
             weight->part == SB_PART_EXPERT_DOWN ? "down_proj" : "gate_up_proj");
    return sb_catalogue_find(self->catalogue, name);
}

/* Finds the weight's rows, and says what shape the tensor that holds them must have. */
static sb_placement place(const sb_file_source *self, const sb_weight *weight, char name[NAME_SIZE],
                          sb_shape *shape) {
    const sb_config *config = self->config;
    const sb_architecture *architecture = architecture_of(self);
    sb_part part = weight->part;
    sb_placement at = {find_weight(self, weight, name), .columns = weight->columns};
    uint64_t rows = weight->rows;
    bool stacked = self->gguf && sb_part_is_expert(part);

    if (!at.tensor && part == SB_PART_EMBEDDINGS && config->tied) {
        at.tensor = find_part(self, SB_PART_HEAD); /* a writer may keep either of two tied names */
    } else if (!at.tensor && !self->gguf && sb_part_is_expert(part)) {
        at.tensor = find_hf_stack(self, weight);
        at.first_row = part == SB_PART_EXPERT_UP ? rows : 0;
        rows *= part == SB_PART_EXPERT_DOWN ? 1 : 2;
        stacked = true;
    } else if (is_fused_qkv(self, part)) {
        uint64_t q_rows = config->heads * config->head_size;
        uint64_t k_rows = config->kv_heads * config->head_size;
        at.first_row = part == SB_PART_Q ? 0 : part == SB_PART_K ? q_rows : q_rows + k_rows;
        rows = q_rows + 2 * k_rows;
    }
    at.first_row += stacked ? weight->expert * rows : 0;
    at.transposed = !self->gguf && architecture->hf_transposed && sb_part_is_in_layer(part) &&
                    weight->kind == SB_WEIGHT_MATRIX;
    at.interleaved =
        self->gguf && architecture->gguf_interleaved && (part == SB_PART_Q || part == SB_PART_K);

    *shape = weight->kind != SB_WEIGHT_MATRIX ? (sb_shape){1, {rows}}
             : stacked                        ? (sb_shape){3, {config->experts, rows, at.columns}}
             : at.transposed                  ? (sb_shape){2, {at.columns, rows}}
                                              : (sb_shape){2, {rows, at.columns}};
    return at;
}

static const char *format_shape(const sb_shape *shape, char text[SHAPE_TEXT_SIZE]) {
    size_t length = 0;
    text[0] = '\0';
    for (uint32_t i = 0; i < shape->rank; i++)
        length += (size_t)snprintf(text + length, SHAPE_TEXT_SIZE - length, "%s%llu", i ? ", " : "",
                                   (unsigned long long)shape->extents[i]);
    return text;
}

static sb_status refuse_type(const sb_file_source *self, const sb_stored_tensor *tensor,
                             sb_error *error) {
    sb_buffer supported = {0};
    for (sb_type type = 0; type < SB_TYPE_COUNT; type++)
        if (self->gguf || !sb_type_is_quantised(type))
            sb_buffer_printf(&supported, "%s%s", type ? ", " : "", sb_type_describe(type)->name);
    sb_error_set(error, SB_ERR_UNSUPPORTED,
                 "tensor %s has the type %.32s, which is not supported; these are: %s",
                 tensor->name, tensor->foreign_type, sb_buffer_text(&supported));
    sb_buffer_free(&supported);
    return SB_ERR_UNSUPPORTED;
}

static sb_status select_weight(sb_source *source, const sb_weight *weight, sb_source_tensor *out,
                               sb_error *error) {
    sb_file_source *self = (sb_file_source *)source;
    char name[NAME_SIZE], found[SHAPE_TEXT_SIZE], wanted[SHAPE_TEXT_SIZE];
    sb_shape shape;
    self->selected = place(self, weight, name, &shape);
    sb_stored_tensor *tensor = self->selected.tensor;
    if (!tensor)
        return SB_FAIL(error, SB_ERR_FORMAT, "tensor %s is missing", name);
    if (tensor->foreign_type)
        return refuse_type(self, tensor, error);
    if (!sb_shape_equal(&tensor->shape, &shape))
        return SB_FAIL(error, SB_ERR_FORMAT,
                       "tensor %s has the shape [%s], but the config calls for [%s]", tensor->name,
                       format_shape(&tensor->shape, found), format_shape(&shape, wanted));
    if (weight->kind != SB_WEIGHT_MATRIX && sb_type_is_quantised(tensor->type))
        return SB_FAIL(error, SB_ERR_UNSUPPORTED,
                       "tensor %s is quantised, which a norm or a bias may not be", tensor->name);
    tensor->claimed = true;
    *out = (sb_source_tensor){
        .name = tensor->name,
        .type = tensor->type,
        .add_one = weight->kind == SB_WEIGHT_GAIN && !self->gguf &&
                   architecture_of(self)->hf_gain_less_one,
        .scattered = self->selected.transposed,
    };
    return SB_OK;
}

/* Row 2i of a stored head is row i of the canonical one, and row 2i + 1 is row i + half. */
static sb_status read_interleaved(const sb_file_source *self, size_t first_row, size_t count,
                                  char *rows, sb_error *error) {
    const sb_placement *at = &self->selected;
    size_t row_bytes = sb_type_bytes(at->tensor->type, at->columns);
    size_t head_size = self->config->head_size, half = head_size / 2;
    for (size_t i = 0; i < count; i++) {
        size_t row = first_row + i, within = row % head_size;
        uint64_t stored_row = row - within + 2 * (within % half) + within / half;
        SB_TRY(sb_catalogue_read(self->catalogue, at->tensor, stored_row * row_bytes, row_bytes,
                                 rows + i * row_bytes, error));
    }
    return SB_OK;
}

enum { TILE_ROWS = 512, TILE_COLUMNS = 16 };
typedef char tile_column[TILE_ROWS * sizeof(float)];

static inline void transpose_tile(char *corner, size_t columns, tile_column *tile, size_t height,
                                  size_t width, size_t size) {
    for (size_t i = 0; i < height; i++)
        for (size_t j = 0; j < width; j++)
            memcpy(corner + (i * columns + j) * size, tile[j] + i * size, size);
}

/* Goes tile by tile, so that both the reads and the writes are runs. */
static sb_status read_transposed(const sb_file_source *self, size_t first_row, size_t count,
                                 char *rows, sb_error *error) {
    const sb_placement *at = &self->selected;
    size_t size = sb_type_bytes(at->tensor->type, 1);
    tile_column tile[TILE_COLUMNS];
    for (size_t top = 0; top < count; top += TILE_ROWS) {
        size_t height = SB_MIN((size_t)TILE_ROWS, count - top);
        for (size_t left = 0; left < at->columns; left += TILE_COLUMNS) {
            size_t width = SB_MIN((size_t)TILE_COLUMNS, at->columns - left);
            for (size_t j = 0; j < width; j++) {
                uint64_t start = (left + j) * at->tensor->shape.extents[1] + first_row + top;
                SB_TRY(sb_catalogue_read(self->catalogue, at->tensor, start * size, height * size,
                                         tile[j], error));
            }
            char *corner = rows + (top * at->columns + left) * size;
            if (size == 4) /* a constant size lets the copies be inlined */
                transpose_tile(corner, at->columns, tile, height, width, 4);
            else
                transpose_tile(corner, at->columns, tile, height, width, 2);
        }
    }
    return SB_OK;
}

static sb_status read_rows(const sb_source *source, size_t first_row, size_t count, void *rows,
                           sb_error *error) {
    const sb_file_source *self = (const sb_file_source *)source;
    const sb_placement *at = &self->selected;
    first_row += at->first_row;
    if (at->interleaved)
        return read_interleaved(self, first_row, count, rows, error);
    if (at->transposed)
        return read_transposed(self, first_row, count, rows, error);
    size_t row_bytes = sb_type_bytes(at->tensor->type, at->columns);
    return sb_catalogue_read(self->catalogue, at->tensor, first_row * row_bytes, count * row_bytes,
                             rows, error);
}

/* Buffers that old releases of transformers saved, and the image half of a multimodal model. */
static bool is_not_a_weight(const char *name) {
    static const char *const ends[] = {".attn.bias", ".attn.masked_bias", "rotary_emb.inv_freq"};
    static const char *const starts[] = {"vision_tower.", "multi_modal_projector.",
                                         "model.vision_tower.", "model.multi_modal_projector."};
    size_t length = strlen(name);
    for (size_t i = 0; i < SB_COUNT(ends); i++)
        if (length >= strlen(ends[i]) && strcmp(name + length - strlen(ends[i]), ends[i]) == 0)
            return true;
    for (size_t i = 0; i < SB_COUNT(starts); i++)
        if (strncmp(name, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

static sb_status check_all_selected(const sb_source *source, sb_error *error) {
    const sb_file_source *self = (const sb_file_source *)source;
    for (size_t i = 0; i < self->catalogue->tensor_count; i++) {
        const sb_stored_tensor *tensor = &self->catalogue->tensors[i];
        if (!tensor->claimed && !is_not_a_weight(tensor->name))
            return SB_FAIL(error, SB_ERR_UNSUPPORTED,
                           "tensor %.128s has no place in a %s model with this config, and "
                           "ignoring it could change the answers",
                           tensor->name, architecture_of(self)->name);
    }
    return SB_OK;
}

/* What comes before the names depends on the class that saved them. */
static void find_prefixes(sb_file_source *self) {
    static const char *const prefixes[][2] = {
        {"", ""},
        {"transformer.", ""},
        {"language_model.model.", "language_model."},
        {"model.language_model.", ""},
        {"model.", ""}, /* last, so that it is the one in the message if none fits */
    };
    for (size_t i = 0; i < (self->gguf ? 1 : SB_COUNT(prefixes)); i++) {
        self->prefix = prefixes[i][0];
        self->head_prefix = prefixes[i][1];
        if (find_part(self, SB_PART_ATTENTION_NORM) || find_part(self, SB_PART_EMBEDDINGS))
            return;
    }
}

/* Whether loading will not refuse them unread. A sparse file can hold terabytes at no cost. */
static bool could_load(const sb_stored_tensor *embeddings, const sb_config *config) {
    enum { MOST_SHRINKING = 4 }; /* from f32 to q8_0 */
    sb_shape shape = {2, {config->vocabulary_size, config->hidden_size}};
    return sb_shape_equal(&embeddings->shape, &shape) &&
           embeddings->bytes / MOST_SHRINKING <= sb_machine_memory();
}

sb_status sb_file_source_start(sb_file_source *source, const sb_catalogue *catalogue, bool gguf,
                               sb_config *config, sb_error *error) {
    *source = (sb_file_source){
        {select_weight, read_rows, check_all_selected}, catalogue, config, .gguf = gguf};
    find_prefixes(source);
    sb_stored_tensor *embeddings = find_part(source, SB_PART_EMBEDDINGS);
    sb_stored_tensor *head = find_part(source, SB_PART_HEAD);
    if (embeddings && head) {
        config->tied = false;
        if (could_load(embeddings, config))
            SB_TRY(sb_catalogue_compare(catalogue, embeddings, head, &config->tied, error));
        head->claimed = config->tied;
    }
    return SB_OK;
}
