#include "batch/output.h"

#include "base/file.h"
#include "files/output.h"
#include "files/saved_lines.h"
#include "files/terminal.h"
#include "json/view.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static exit_status fail(const batch_output *output, const char *verb) {
    sb_error error;
    SB_FAIL_SYSTEM(&error, verb, output->name);
    return report_error(&error);
}

static exit_status open_earlier(batch_output *output) {
    if (!(output->earlier = fopen(output->name, "re")))
        return fail(output, "read");
    sb_error error;
    if (saved_lines_check_appendable(fileno(output->earlier), output->name, &error) != SB_OK)
        return report_error(&error);
    return EXIT_OK;
}

/* The size counts only once the lock is held. A run that held it before may also have removed the
 * file, which it had created and never begun. */
static exit_status claim_file(batch_output *output, batch_output_mode mode, bool created) {
    struct stat facts;
    output->is_file = fstat(output->descriptor, &facts) == 0 && S_ISREG(facts.st_mode);
    if (!output->is_file)
        return EXIT_OK;
    if ((flock(output->descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) ||
        !output_still_has_name(output->descriptor, output->name))
        return report_bad_input("another batch is writing %s", output->name);
    if (fstat(output->descriptor, &facts) != 0)
        return fail(output, "open");
    output->is_fresh = created && facts.st_size == 0;
    if (facts.st_size > 0 && mode == OUTPUT_NEW)
        return report_bad_input("%s exists: go on from it with --resume, or replace it with "
                                "--overwrite",
                                output->name);
    return mode == OUTPUT_RESUME ? open_earlier(output) : EXIT_OK;
}

exit_status batch_output_open(const char *path, const char *input_path, batch_output_mode mode,
                              batch_output *output) {
    bool is_stdout = !path || strcmp(path, "-") == 0;
    *output = (batch_output){
        .name = is_stdout ? "stdout" : path, .descriptor = -1, .is_stdout = is_stdout};
    if (output_is_input(is_stdout ? "-" : path, input_path))
        return report_bad_input("%s is the input: write the results to another file", output->name);
    if (is_stdout && mode == OUTPUT_RESUME)
        return report_bad_input("--resume needs the file to go on from, as -o OUT.jsonl");

    if (is_stdout) {
        output->descriptor = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
        return output->descriptor < 0 ? fail(output, "open") : EXIT_OK;
    }
    struct stat link;
    bool existed = lstat(path, &link) == 0;
    output->descriptor = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (output->descriptor >= 0)
        return claim_file(output, mode, !existed);
    sb_error error;
    sb_error_from_errno(&error, "write", path);
    return report_error(&error);
}

/* Reads the next earlier line that is not blank. Its length is 0 if there is none. */
static exit_status read_earlier(batch_output *output, size_t *length) {
    *length = 0;
    while (output->earlier && !feof(output->earlier)) {
        ssize_t got = getline(&output->line, &output->line_capacity, output->earlier);
        if (got < 0)
            return feof(output->earlier) ? EXIT_OK : fail(output, "read");
        output->line_number++;
        const char *text = output->line;
        if (saved_lines_trim(&text, (size_t)got)) {
            *length = (size_t)got;
            break;
        }
    }
    return EXIT_OK;
}

/* The outline of the line just read, or NULL if that is torn or lacks its newline. */
static exit_status parse_earlier(const batch_output *output, size_t length, json_t **line) {
    *line = NULL;
    bool is_whole = output->line[length - 1] == '\n';
    if (is_whole && sb_json_parse_outline(output->line, length, line, NULL) == SB_ERR_NOMEM)
        return report_no_memory();
    return EXIT_OK;
}

exit_status batch_output_is_older(batch_output *output, bool *is_older) {
    *is_older = false;
    exit_status status = EXIT_OK;
    for (bool is_reply = false; !is_reply && status == EXIT_OK;) {
        size_t length;
        json_t *line = NULL;
        status = read_earlier(output, &length);
        if (!length || (status = parse_earlier(output, length, &line)) != EXIT_OK || !line)
            break;
        is_reply = sb_json_member(line, "response");
        *is_older = batch_line_is_older(line);
        json_decref(line);
    }
    if (output->earlier)
        rewind(output->earlier);
    output->line_number = 0;
    return status;
}

static exit_status judge(batch_output *output, batch_keeper *keeper, const batch_request *request,
                         size_t length, bool *found, exit_status *outcome) {
    uint64_t number = output->line_number;
    batch_earlier_line earlier = {.file = output->name, .number = number, .text = output->line};
    earlier.length = saved_lines_trim(&earlier.text, length);
    exit_status status = parse_earlier(output, length, &earlier.outline);
    *found = earlier.outline;
    if (status == EXIT_OK)
        status = batch_keeper_take(keeper, request, &earlier, outcome);
    json_decref(earlier.outline);
    if (status != EXIT_OK)
        return status;
    if (*found) {
        output->kept_lines++;
        output->kept_bytes = ftello(output->earlier);
        return output->kept_bytes < 0 ? fail(output, "read") : EXIT_OK;
    }
    sb_error error;
    if (saved_lines_check_torn(output->line, length, output->name, &error) != SB_OK)
        return report_error(&error);
    status = read_earlier(output, &length);
    if (length)
        return report_bad_input("%s:%" PRIu64 " is damaged: delete it and the lines after it, then "
                                "resume",
                                output->name, number);
    return status;
}

exit_status batch_output_recall(batch_output *output, batch_keeper *keeper,
                                const batch_request *request, bool *found, exit_status *outcome) {
    *found = false;
    size_t length;
    exit_status status = read_earlier(output, &length);
    return length ? judge(output, keeper, request, length, found, outcome) : status;
}

exit_status batch_output_begin(batch_output *output) {
    size_t length;
    exit_status status = read_earlier(output, &length);
    if (length)
        return report_bad_input("%s holds more lines than the input has requests", output->name);
    if (status != EXIT_OK)
        return status;
    output->is_fresh = false;
    if (output->is_file && ftruncate(output->descriptor, output->kept_bytes) != 0)
        return fail(output, "write");
    return EXIT_OK;
}

exit_status batch_output_write(batch_output *output, const sb_buffer *line) {
    if (isatty(output->descriptor) && isatty(STDOUT_FILENO)) {
        terminal_write_json(stdout, line->bytes, line->length);
        return EXIT_OK;
    }
    sb_error error;
    if (output_write(output->descriptor, output->name, line->bytes, line->length, &error) == SB_OK)
        return EXIT_OK;
    report_note("%s%s", error.message, output->is_file ? "; --resume goes on from here" : "");
    return EXIT_FAILED;
}

exit_status batch_output_close(batch_output *output) {
    if (output->earlier)
        fclose(output->earlier);
    free(output->line);
    if (output->descriptor < 0)
        return EXIT_OK;
    if (output->is_fresh)
        unlink(output->name);
    exit_status status = EXIT_OK;
    if (output->is_file && fsync(output->descriptor) != 0 && errno != EINVAL)
        status = fail(output, "write");
    if (output->is_file)
        output_sync_name(output->name);
    if (close(output->descriptor) != 0 && status == EXIT_OK)
        status = fail(output, "write");
    return status;
}
