/* A prompt is a JSON object: the part of a request that says what to answer. It has "prompt" (a
 * text) or "messages", and may have "tools", "stop" and the like. */
#ifndef SB_MEASURE_INPUTS_PROMPTS_H
#define SB_MEASURE_INPUTS_PROMPTS_H

#include "measure/inputs/choices.h"

/* Takes out of the record all that is sent: docs/reference/file-formats.md has the names. It fails
 * rather than leave out a part of the question. Release *out and *choices whatever the result. */
sb_status prompt_take(data_record *from, json_t **out, choice_list *choices, sb_error *error);

/* Puts a system message first. Releases `prompt`, and returns NULL without memory. */
json_t *prompt_with_system(json_t *prompt, const char *system);

enum { PROMPTS_BUILT_IN = 16 };

/* An array of at least one prompt, from a file or stdin ("-") as for record_file_read().
 * Without a path, it has the first `built_in` of some open questions that get long answers. */
sb_status prompts_read(const char *path, size_t built_in, json_t **out, sb_error *error);

/* What a report shows for it: its text, or that of its last message. */
const char *prompt_text(const json_t *prompt);

#endif
