#include "cli/line_editor.h"

#include "base/alloc.h"
#include "files/input.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#ifdef SB_HAVE_LIBEDIT
#include <histedit.h>
#include <langinfo.h>
#include <locale.h>
#include <string.h>
#endif

struct line_editor {
    const char *prompt;
    text_input *piped; /* stdin, unless it is a terminal */
#ifdef SB_HAVE_LIBEDIT
    EditLine *editing;
    History *history;
#endif
};

static line_editor *create_plain(void) {
    line_editor *editor = SB_NEW(line_editor);
    if (editor && !isatty(STDIN_FILENO) && input_open("-", &editor->piped, NULL) != SB_OK) {
        sb_free(editor);
        return NULL;
    }
    return editor;
}

static void free_plain(line_editor *editor) {
    if (editor)
        input_close(editor->piped);
    sb_free(editor);
}

sb_status line_editor_status(const line_editor *editor, sb_error *error) {
    return editor->piped ? input_status(editor->piped, error) : SB_OK;
}

/* A carriage return by itself ends a line too, as it does for files/jsonl.h. */
static int take_byte(line_editor *editor) {
    if (!editor->piped)
        return getchar();
    int byte = input_take(editor->piped);
    if (byte == '\r' && input_peek(editor->piped, 0) != '\n')
        return '\n';
    return byte == INPUT_END ? EOF : byte;
}

static line_result read_plain(line_editor *editor, sb_buffer *line) {
    if (!editor->piped)
        fputs(editor->prompt, stderr);
    size_t start = line->length;
    int byte;
    while ((byte = take_byte(editor)) != EOF && byte != '\n')
        sb_buffer_append_byte(line, (char)byte);
    if (byte == EOF && ferror(stdin) && errno == EINTR) {
        clearerr(stdin);
        return LINE_INTERRUPTED;
    }
    if (byte == EOF && line->length == start)
        return LINE_END;
    if (line->length > start && line->bytes[line->length - 1] == '\r')
        sb_buffer_truncate(line, line->length - 1);
    return LINE_READ;
}

#ifdef SB_HAVE_LIBEDIT

enum { HISTORY_SIZE = 1000 };

static const char *current_prompt(EditLine *editing) {
    void *editor;
    el_get(editing, EL_CLIENTDATA, &editor);
    return ((line_editor *)editor)->prompt;
}

/* Under any other locale libedit drops the characters that are not ASCII. */
static bool choose_utf8_locale(void) {
    if (setlocale(LC_CTYPE, "") && strcmp(nl_langinfo(CODESET), "UTF-8") == 0)
        return true;
    return setlocale(LC_CTYPE, "C.UTF-8") != NULL;
}

line_editor *line_editor_create(void) {
    line_editor *editor = create_plain();
    if (!editor || editor->piped || !isatty(STDERR_FILENO) || !choose_utf8_locale())
        return editor;
    editor->history = history_init();
    editor->editing = editor->history ? el_init("samebits", stdin, stderr, stderr) : NULL;
    if (!editor->editing)
        return editor;
    HistEvent event;
    history(editor->history, &event, H_SETSIZE, HISTORY_SIZE);
    el_set(editor->editing, EL_CLIENTDATA, editor);
    el_set(editor->editing, EL_PROMPT, current_prompt);
    el_set(editor->editing, EL_EDITOR, "emacs");
    el_set(editor->editing, EL_SIGNAL, 1);
    el_set(editor->editing, EL_HIST, history, editor->history);
    return editor;
}

void line_editor_free(line_editor *editor) {
    if (editor && editor->editing)
        el_end(editor->editing);
    if (editor && editor->history)
        history_end(editor->history);
    free_plain(editor);
}

line_result line_editor_read(line_editor *editor, const char *prompt, sb_buffer *line) {
    editor->prompt = prompt;
    if (!editor->editing)
        return read_plain(editor, line);
    int count;
    const char *text = el_gets(editor->editing, &count);
    if (!text)
        return count < 0 && errno == EINTR ? LINE_INTERRUPTED : LINE_END;
    size_t length = strlen(text);
    length -= length > 0 && text[length - 1] == '\n';
    size_t start = line->length;
    sb_buffer_append(line, text, length);
    HistEvent event;
    if (length > 0 && !line->failed)
        history(editor->history, &event, H_ENTER, line->bytes + start);
    return LINE_READ;
}

#else

line_editor *line_editor_create(void) {
    return create_plain();
}

void line_editor_free(line_editor *editor) {
    free_plain(editor);
}

line_result line_editor_read(line_editor *editor, const char *prompt, sb_buffer *line) {
    editor->prompt = prompt;
    return read_plain(editor, line);
}

#endif
