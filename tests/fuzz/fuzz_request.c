/* Parts: a byte that picks the model, followed by a URL, and the body. Whatever comes of the
 * request, verifying its record must find nothing wrong. */
#include "support/fuzz.h"

#include "base/alloc.h"

static void verify(unsigned char model, const char *record) {
    fuzz_reply verdict = fuzz_ask(model, "/v1/verify", (sb_string){record, strlen(record)});
    const json_t *result = json_object_get(verdict.body, "result");
    require(sb_json_is_text(result, "match") || sb_json_is_text(result, "incomplete"),
            json_dumps(verdict.body, 0));
    fuzz_reply_free(verdict);
}

bool fuzz_input(sb_string input) {
    sb_string target = fuzz_next_part(&input);
    if (!target.length)
        return false;
    unsigned char model = (unsigned char)target.bytes[0];
    char *url = fuzz_text((sb_string){target.bytes + 1, target.length - 1});
    fuzz_reply reply = fuzz_ask(model, url, input);
    if (reply.record)
        verify(model, reply.record);
    fuzz_reply_free(reply);
    sb_free(url);
    return reply.status == 200;
}
