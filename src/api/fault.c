#include "api/fault.h"

#include "samebits/openai.h"
#include "json/emit.h"

#include <stdarg.h>
#include <stdio.h>

void sb_fault_set(sb_fault *fault, int status, const char *code, const char *param,
                  const char *format, ...) {
    if (fault->status)
        return;
    fault->status = status;
    fault->code = code;
    snprintf(fault->param, sizeof fault->param, "%s", param ? param : "");
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fault->message, sizeof fault->message, format, arguments);
    va_end(arguments);
}

void sb_fault_from_error(sb_fault *fault, const char *param, const sb_error *error) {
    bool ours = error->status == SB_ERR_NUMERIC || error->status == SB_ERR_IO;
    if (error->status == SB_ERR_NOMEM)
        sb_fault_out_of_memory(fault);
    else
        sb_fault_set(fault, ours ? 500 : 400, NULL, ours ? NULL : param, "%s", error->message);
}

void sb_fault_out_of_memory(sb_fault *fault) {
    sb_fault_set(fault, 500, "out_of_memory", NULL, "out of memory");
}

static const char *error_type(int status) {
    if (status == 401)
        return "authentication_error";
    if (status == 429)
        return "rate_limit_error";
    return status < 500 ? "invalid_request_error" : "server_error";
}

static void write_error(sb_buffer *out, int status, const char *code, const char *param,
                        const char *message) {
    sb_emit_object(out, NULL);
    sb_emit_object(out, "error");
    sb_emit_text(out, "message", message);
    sb_emit_text(out, "type", error_type(status));
    sb_emit_text(out, "param", param);
    sb_emit_text(out, "code", code);
    sb_emit_object_end(out);
    sb_emit_object_end(out);
}

void sb_fault_write(sb_buffer *out, const sb_fault *fault) {
    write_error(out, fault->status, fault->code, fault->param[0] ? fault->param : NULL,
                fault->message);
}

char *sb_openai_error_body(int status, const char *code, const char *message) {
    sb_buffer out = {0};
    write_error(&out, status, code, NULL, message);
    char *body;
    return sb_buffer_take(&out, &body, NULL, NULL) == SB_OK ? body : NULL;
}
