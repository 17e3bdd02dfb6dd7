#include "base/text_decoder.h"

#include "base/utf8.h"
#include "base/util.h"

#include <errno.h>
#include <string.h>

/* It has not begun while more bytes could complete a BOM. */
static sb_status take_bom(sb_text_decoder *decoder, bool more_follows, sb_error *error) {
    static const char *const boms[][2] = {
        {SB_UTF8_BOM, NULL}, {"\xFF\xFE", "UTF-16LE"}, {"\xFE\xFF", "UTF-16BE"}};
    sb_buffer *bytes = &decoder->bytes;
    decoder->has_begun = true;
    for (size_t i = 0; i < SB_COUNT(boms); i++) {
        size_t length = strlen(boms[i][0]);
        if (memcmp(sb_buffer_text(bytes), boms[i][0], SB_MIN(length, bytes->length)) != 0)
            continue;
        decoder->has_begun = bytes->length >= length || !more_follows;
        if (bytes->length < length)
            break;
        sb_buffer_drop_front(bytes, length);
        iconv_t converter = boms[i][1] ? iconv_open("UTF-8", boms[i][1]) : NULL;
        if ((intptr_t)converter == -1)
            return SB_FAIL(error, SB_ERR_IO, "cannot convert UTF-16: %s", strerror(errno));
        decoder->converter = converter;
        break;
    }
    return SB_OK;
}

/* Returns how many bytes it took. What is not UTF-16 becomes a byte that is not UTF-8, so that it
 * is reported where it lies. */
static size_t convert(sb_text_decoder *decoder, bool more_follows, sb_buffer *text) {
    char *from = decoder->bytes.bytes, chunk[4096];
    size_t left = decoder->bytes.length;
    while (left) {
        char *to = chunk;
        size_t room = sizeof chunk;
        int fault = iconv(decoder->converter, &from, &left, &to, &room) == (size_t)-1 ? errno : 0;
        sb_buffer_append(text, chunk, sizeof chunk - room);
        if (fault == EINVAL && more_follows)
            break;
        if (fault && fault != E2BIG) {
            sb_buffer_append_byte(text, '\xFF');
            from += SB_MIN(left, 2);
            left -= SB_MIN(left, 2);
        }
    }
    return decoder->bytes.length - left;
}

/* Wide characters without their BOM would otherwise pass for text with NULs in it. */
static bool begins_as_text(const sb_buffer *text) {
    int32_t character = 1;
    for (size_t at = 0; at < SB_MIN(text->length, 2) && character > 0;)
        at += sb_utf8_decode(text->bytes + at, text->length - at, &character);
    return character != 0 && character != SB_UTF8_INVALID;
}

sb_status sb_text_decoder_flush(sb_text_decoder *decoder, bool more_follows, sb_buffer *text,
                                const char *name, sb_error *error) {
    bool is_start = !decoder->has_begun;
    if (is_start)
        SB_TRY(take_bom(decoder, more_follows, error));
    size_t taken = decoder->has_begun ? decoder->bytes.length : 0;
    if (decoder->converter)
        taken = convert(decoder, more_follows, text);
    else
        sb_buffer_append(text, decoder->bytes.bytes, taken);
    sb_buffer_drop_front(&decoder->bytes, taken);
    if (decoder->bytes.failed || text->failed)
        return SB_FAIL_NOMEM(error);
    if (!is_start || begins_as_text(text))
        return SB_OK;
    sb_buffer_free(text);
    return SB_FAIL(error, SB_ERR_FORMAT,
                   "%s is neither UTF-8 nor UTF-16 with a BOM: save it as UTF-8", name);
}

void sb_text_decoder_free(sb_text_decoder *decoder) {
    if (decoder->converter)
        iconv_close(decoder->converter);
    sb_buffer_free(&decoder->bytes);
}
