/* What a chat template is given, with a span on each text that the conversation brought. */
#ifndef SB_CHAT_VARIABLES_H
#define SB_CHAT_VARIABLES_H

#include "chat/layout.h"
#include "text/spans.h"

/* Put after a message that is to be continued, to show where the prompt must end. The space after
 * it shows whether the template trims. */
#define SB_CONTINUATION_TAG "SAMEBITS_CONTINUE_HERE"

typedef struct {
    json_t *object;
    sb_spans spans; /* by address */
} sb_variables;

/* With `probe`, a word is added to each entry that seems lost, to see whether that comes through.
 * False without memory. Free `variables` in either case. */
bool sb_variables_make(sb_variables *variables, sb_layout *layout, bool probe);
void sb_variables_free(sb_variables *variables);

#endif
