#include "files/input.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/text_decoder.h"
#include "base/utf8.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

enum { CHUNK_SIZE = 64 << 10, TEXT_LIMIT_MIB = 1024 };

struct text_input {
    const char *name;
    int descriptor;
    gzFile archive; /* if set, it owns the descriptor */
    sb_text_decoder decoder;
    sb_buffer text;
    size_t taken; /* of `text` */
    bool ended;
    sb_error failure;
};

const char *input_name(const char *path) {
    return strcmp(path, "-") == 0 ? "stdin" : path;
}

sb_status input_open(const char *path, text_input **out, sb_error *error) {
    *out = NULL;
    if (strcmp(path, "-") != 0 && sb_path_is_folder(path))
        return SB_FAIL(error, SB_ERR_IO, "%s is a folder, not a file", path);
    int descriptor = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                            : open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return SB_FAIL_ERRNO(error, "open", input_name(path));
    *out = SB_NEW(text_input);
    if (!*out) {
        close(descriptor);
        return SB_FAIL_NOMEM(error);
    }
    (*out)->name = input_name(path);
    (*out)->descriptor = descriptor;
    return SB_OK;
}

sb_status input_open_gzip(const char *path, text_input **out, sb_error *error) {
    SB_TRY(input_open(path, out, error));
    if (((*out)->archive = gzdopen((*out)->descriptor, "rb")))
        return SB_OK;
    input_close(*out);
    *out = NULL;
    return SB_FAIL_NOMEM(error);
}

void input_close(text_input *input) {
    if (!input)
        return;
    if (input->archive)
        gzclose(input->archive);
    else
        close(input->descriptor);
    sb_text_decoder_free(&input->decoder);
    sb_buffer_free(&input->text);
    sb_free(input);
}

static sb_status read_plain(text_input *input) {
    char chunk[CHUNK_SIZE];
    ssize_t got = read(input->descriptor, chunk, sizeof chunk);
    if (got < 0)
        return errno == EINTR ? SB_OK : SB_FAIL_ERRNO(&input->failure, "read", input->name);
    input->ended = got == 0;
    sb_buffer_append(&input->decoder.bytes, chunk, (size_t)got);
    return SB_OK;
}

static sb_status read_archive(text_input *input) {
    char chunk[CHUNK_SIZE];
    int got = gzread(input->archive, chunk, sizeof chunk), fault = Z_OK;
    if (got <= 0)
        gzerror(input->archive, &fault);
    if (fault == Z_ERRNO)
        return SB_FAIL_ERRNO(&input->failure, "read", input->name);
    if (fault == Z_MEM_ERROR)
        return SB_FAIL_NOMEM(&input->failure);
    if (fault != Z_OK)
        return SB_FAIL(&input->failure, SB_ERR_FORMAT, "the archive %s is %s", input->name,
                       fault == Z_BUF_ERROR ? "cut short" : "damaged");
    input->ended = got == 0;
    sb_buffer_append(&input->decoder.bytes, chunk, (size_t)got);
    return SB_OK;
}

static sb_status read_more(text_input *input) {
    SB_TRY(input->archive ? read_archive(input) : read_plain(input));
    sb_buffer_drop_front(&input->text, input->taken);
    input->taken = 0;
    return sb_text_decoder_flush(&input->decoder, !input->ended, &input->text, input->name,
                                 &input->failure);
}

int input_peek(text_input *input, size_t ahead) {
    while (input->text.length - input->taken <= ahead) {
        if (input->ended)
            return INPUT_END;
        if (read_more(input) != SB_OK)
            input->ended = true;
    }
    return (unsigned char)input->text.bytes[input->taken + ahead];
}

int input_take(text_input *input) {
    int byte = input_peek(input, 0);
    input->taken += byte != INPUT_END;
    return byte;
}

const char *input_peek_start(text_input *input, size_t wanted, size_t *length) {
    input_peek(input, wanted);
    *length = input->text.length - input->taken;
    return sb_buffer_text(&input->text) + input->taken;
}

sb_status input_peek_all(text_input *input, const char **text, size_t *length, sb_error *error) {
    size_t limit = (size_t)TEXT_LIMIT_MIB << 20;
    *text = input_peek_start(input, limit, length);
    if (*length > limit)
        return SB_FAIL(error, SB_ERR_LIMIT, "%s is larger than %d MiB", input->name,
                       TEXT_LIMIT_MIB);
    return input_status(input, error);
}

bool input_is_ready(const text_input *input) {
    const char *rest = sb_buffer_text(&input->text) + input->taken;
    if (input->ended || strspn(rest, " \t\r\n") < input->text.length - input->taken)
        return true;
    return poll(&(struct pollfd){.fd = input->descriptor, .events = POLLIN}, 1, 0) != 0;
}

sb_status input_status(const text_input *input, sb_error *error) {
    if (input->failure.status != SB_OK && error)
        *error = input->failure;
    return input->failure.status;
}

sb_status input_read_text(const char *path, char **text, size_t *length, sb_error *error) {
    text_input *input;
    *text = NULL;
    SB_TRY(input_open(path, &input, error));
    const char *all;
    size_t size;
    sb_status status = input_peek_all(input, &all, &size, error);
    if (status == SB_OK)
        status = sb_utf8_check(all, size, input->name, error);
    if (status == SB_OK)
        status = sb_buffer_take(&input->text, text, length, error);
    input_close(input);
    return status;
}
