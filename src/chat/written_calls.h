/* What is written into messages where a template leaves out the tools or the earlier calls. */
#ifndef SB_CHAT_WRITTEN_CALLS_H
#define SB_CHAT_WRITTEN_CALLS_H

#include "chat/composition.h"
#include "chat/formats/formats.h"

/* The text that lists the tools and teaches `format`, which is Hermes or can be taught. It
 * takes over the array `tools`. */
void sb_write_tool_prompt(sb_composition *c, const sb_call_format *format, json_t *tools,
                          uint32_t source);

/* Writes an array of {"name", "arguments"}, and takes it over. They get the Hermes form unless
 * `format` can be taught or has Python's calls. The message's text began at `start`. */
void sb_write_calls(sb_composition *c, const sb_call_format *format, json_t *calls, size_t start,
                    uint32_t source);

#endif
