#include "batch/output.h"

#include "base/error.h"
#include "base/file.h"
#include "files/output.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* The size counts only once the lock is held. A run that held it before may also have removed the
 * file, which it had created and never begun. */
static sb_status claim_file(batch_output *output, batch_output_mode mode, bool created,
                            sb_error *error) {
    struct stat facts;
    output->is_file = fstat(output->descriptor, &facts) == 0 && S_ISREG(facts.st_mode);
    if (!output->is_file)
        return SB_OK;
    if ((flock(output->descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) ||
        !output_still_has_name(output->descriptor, output->name))
        return SB_FAIL(error, SB_ERR_IO, "another batch is writing %s", output->name);
    if (fstat(output->descriptor, &facts) != 0)
        return SB_FAIL_SYSTEM(error, "open", output->name);
    output->is_fresh = created && facts.st_size == 0;
    if (facts.st_size > 0 && mode == OUTPUT_NEW)
        return SB_FAIL(error, SB_ERR_ARGUMENT,
                       "%s exists: go on from it with --resume, or replace it with --overwrite",
                       output->name);
    return SB_OK;
}

sb_status batch_output_open(const char *path, const char *input_path, batch_output_mode mode,
                            batch_output *output, sb_error *error) {
    bool is_stdout = strcmp(path, "-") == 0;
    *output = (batch_output){.name = is_stdout ? "stdout" : path, .descriptor = -1};
    if (output_is_input(path, input_path))
        return SB_FAIL(error, SB_ERR_ARGUMENT, "%s is the input: write the results to another file",
                       output->name);
    if (is_stdout) {
        output->descriptor = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
        return output->descriptor < 0 ? SB_FAIL_SYSTEM(error, "open", output->name) : SB_OK;
    }
    struct stat link;
    bool existed = lstat(path, &link) == 0;
    output->descriptor = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    return output->descriptor < 0 ? SB_FAIL_ERRNO(error, "write", path)
                                  : claim_file(output, mode, !existed, error);
}

sb_status batch_output_begin(batch_output *output, uint64_t kept, sb_error *error) {
    output->is_fresh = false;
    if (output->is_file && ftruncate(output->descriptor, (off_t)kept) != 0)
        return SB_FAIL_SYSTEM(error, "write", output->name);
    return SB_OK;
}

sb_status batch_output_write(const batch_output *output, batch_printer *print, const char *line,
                             size_t length, sb_error *error) {
    if (!isatty(output->descriptor) || !isatty(STDOUT_FILENO))
        return output_write(output->descriptor, output->name, line, length, error);
    print(line, length);
    return SB_OK;
}

sb_status batch_output_close(batch_output *output, sb_error *error) {
    if (output->descriptor < 0)
        return SB_OK;
    if (output->is_fresh)
        unlink(output->name);
    sb_status status = SB_OK;
    if (output->is_file && fsync(output->descriptor) != 0 && errno != EINVAL)
        status = SB_FAIL_SYSTEM(error, "write", output->name);
    if (output->is_file)
        output_sync_name(output->name);
    if (close(output->descriptor) != 0 && status == SB_OK)
        status = SB_FAIL_SYSTEM(error, "write", output->name);
    return status;
}
