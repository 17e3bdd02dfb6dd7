#include "support/testing.h"

#include "base/file.h"
#include "base/util.h"
#include "files/atomic_file.h"
#include "files/input.h"
#include "files/jsonl.h"
#include "files/output.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static char folder[] = "/tmp/samebits-io-XXXXXX", path[64], other_path[64];

static int make_folder(void **state __attribute__((unused))) {
    if (!mkdtemp(folder))
        return -1;
    snprintf(path, sizeof path, "%s/file", folder);
    snprintf(other_path, sizeof other_path, "%s/other", folder);
    return 0;
}

static int remove_folder(void **state __attribute__((unused))) {
    unlink(path);
    unlink(other_path);
    return rmdir(folder);
}

static void write_file(const char *bytes, size_t length) {
    sb_error error;
    assert_ok(atomic_file_write(path, bytes, length, &error));
}

/* `expected` lists each record as "LINE:JSON ", with "bad" or "cut" for one that does not parse. */
static void expect_records(const char *bytes, size_t length, const char *expected) {
    write_file(bytes, length);
    sb_error error;
    jsonl_reader *reader;
    assert_ok(jsonl_open(path, &reader, &error));
    sb_buffer listing = {0};
    for (jsonl_record record; jsonl_next(reader, &record);) {
        sb_buffer_printf(&listing, "%" PRIu64 ":", record.line);
        if (record.value)
            sb_json_write(&listing, record.value, NULL);
        else
            sb_buffer_append_text(&listing, record.is_cut_short ? "cut" : "bad");
        sb_buffer_append_byte(&listing, ' ');
    }
    assert_ok(jsonl_status(reader, &error));
    assert_string_equal(sb_buffer_text(&listing), expected);
    sb_buffer_free(&listing);
    jsonl_close(reader);
}

#define EXPECT_RECORDS(text, expected) expect_records(text, sizeof(text) - 1, expected)

TEST(test_lines_are_numbered_under_every_line_end) {
    EXPECT_RECORDS("", "");
    EXPECT_RECORDS("1\n\n  \t\n2\n", "1:1 4:2 ");
    EXPECT_RECORDS("1\r\n\r\n2", "1:1 3:2 ");
    EXPECT_RECORDS("1\r2\r\n", "1:bad ");
}

TEST(test_byte_order_marks_are_dropped_in_joined_files_too) {
    EXPECT_RECORDS("\xEF\xBB\xBF{}\n\xEF\xBB\xBF\n{}", "1:{} 3:{} ");
}

TEST(test_utf16_is_read_behind_its_bom) {
    EXPECT_RECORDS("\xFF\xFE\"\0\x3D\xD8\x00\xDE\"\0\r\0\n\0", "1:\"\xF0\x9F\x98\x80\" ");
    EXPECT_RECORDS("\xFE\xFF\0\"\0\xE9\0\"", "1:\"\xC3\xA9\" ");
    EXPECT_RECORDS("\xFF\xFE \0\"\0\x3D\xD8\"\0\n\0{\0}\0\n\0{", "1:bad 2:{} 3:cut ");
}

TEST(test_a_surrogate_pair_survives_the_end_of_a_read) {
    enum { PAIRS = 40000 };
    for (size_t padding = 0; padding < 2; padding++) {
        sb_buffer utf16 = {0};
        sb_buffer_append(&utf16, "\xFF\xFE \0", 2 + 2 * padding);
        for (int i = 0; i < PAIRS; i++)
            sb_buffer_append(&utf16, "\x3D\xD8\x00\xDE", 4);
        write_file(utf16.bytes, utf16.length);
        sb_buffer_free(&utf16);
        sb_error error;
        char *text;
        size_t length;
        assert_ok(input_read_text(path, &text, &length, &error));
        assert_int_equal(length, padding + 4 * (size_t)PAIRS);
        sb_free(text);
    }
}

TEST(test_one_array_gives_its_elements) {
    EXPECT_RECORDS("[]", "");
    EXPECT_RECORDS("[{\"a\":\"}],\\\"\"},{\"b\":[{}]}]", "1:{\"a\":\"}],\\\"\"} 1:{\"b\":[{}]} ");
    EXPECT_RECORDS("[\n{\n\"a\":\n{}},\n 7 ,\n {x},{}\n]\n", "2:{\"a\":{}} 5:7 6:bad 6:{} ");
    EXPECT_RECORDS("[1,2]\n[3]\n", "1:[1,2] 2:[3] ");
}

TEST(test_an_array_that_ends_early_is_reported_once) {
    EXPECT_RECORDS("[{},\n", "1:{} 2:cut ");
    EXPECT_RECORDS("[{},{\"a\":", "1:{} 1:cut ");
}

TEST(test_indented_objects_are_records) {
    EXPECT_RECORDS("{\n  \"a\": {\n  }\n}\n{\r\n}\r\n", "1:{\"a\":{}} 5:{} ");
}

TEST(test_a_bad_record_does_not_swallow_the_next) {
    EXPECT_RECORDS("{\"a\":\n{}\n\"open\n{\n{}\n\xFF\n{} {}\n\0\n{\"a\"",
                   "1:bad 2:{} 3:bad 4:bad 5:{} 6:bad 7:bad 8:bad 9:cut ");
    assert_int_equal(jsonl_count(path), 9);
}

TEST(test_unreadable_text_names_the_cause) {
    static const char *const cases[][2] = {{"one\ncaf\xE9", ":2: byte 0xE9 is not UTF-8"},
                                           {"\x1F\x8B\x08", "neither UTF-8 nor"}};
    sb_error error;
    char *text;
    for (size_t i = 0; i < SB_COUNT(cases); i++) {
        write_file(cases[i][0], strlen(cases[i][0]));
        assert_fails(input_read_text(path, &text, NULL, &error), SB_ERR_FORMAT, cases[i][1]);
    }
    write_file("\xFF\xFE\0\0a\0\0\0", 8);
    assert_fails(input_read_text(path, &text, NULL, &error), SB_ERR_FORMAT, "neither UTF-8 nor");
    assert_fails(input_read_text(folder, &text, NULL, &error), SB_ERR_IO, "is a folder");
}

TEST(test_a_failed_allocation_never_passes_for_the_end_of_the_input) {
    write_file("{}\n[1]\n2", 8);
    for (long successes = 0;; successes++) {
        sb_error error;
        jsonl_reader *reader;
        int whole = 0;
        fail_allocation_after(successes, false);
        sb_status status = jsonl_open(path, &reader, &error);
        for (jsonl_record record; status == SB_OK && jsonl_next(reader, &record);)
            whole += record.value != NULL;
        if (status == SB_OK)
            status = jsonl_status(reader, &error);
        jsonl_close(reader);
        bool failed = restore_allocation();
        assert_int_equal(status, failed ? SB_ERR_NOMEM : SB_OK);
        if (!failed) {
            assert_int_equal(whole, 3);
            break;
        }
    }
}

static void expect_content(const char *expected) {
    sb_error error;
    char *text;
    assert_ok(sb_file_read(path, 100, &text, NULL, &error));
    assert_string_equal(text, expected);
    sb_free(text);
}

static int count_files(void) {
    DIR *listing = opendir(folder);
    require(listing);
    int count = 0;
    for (struct dirent *entry; (entry = readdir(listing));)
        count += entry->d_name[0] != '.';
    closedir(listing);
    return count;
}

TEST(test_a_draft_is_removed_only_once_its_writer_is_gone) {
    char draft[96];
    snprintf(draft, sizeof draft, "%s.0.samebits-draft", path);
    int writer = open(draft, O_WRONLY | O_CREAT, 0600);
    require(writer >= 0 && flock(writer, LOCK_EX) == 0);
    write_file("old", 3);
    expect_content("old");
    assert_int_equal(count_files(), 2);

    close(writer);
    write_file("new", 3);
    assert_false(atomic_file_remove_if_abandoned(path));
    expect_content("new");
    assert_int_equal(count_files(), 1);
}

TEST(test_an_atomic_write_keeps_links_and_permissions) {
    write_file("old", 3);
    require(chmod(path, 0600) == 0 && symlink(path, other_path) == 0);
    sb_error error;
    assert_ok(atomic_file_write(other_path, "new", 3, &error));
    expect_content("new");
    struct stat facts;
    require(stat(path, &facts) == 0);
    assert_int_equal(facts.st_mode & 0777, 0600);
    assert_true(output_is_input(other_path, path));
    unlink(other_path);
    assert_false(output_is_input(other_path, path));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_lines_are_numbered_under_every_line_end),
        cmocka_unit_test(test_byte_order_marks_are_dropped_in_joined_files_too),
        cmocka_unit_test(test_utf16_is_read_behind_its_bom),
        cmocka_unit_test(test_a_surrogate_pair_survives_the_end_of_a_read),
        cmocka_unit_test(test_one_array_gives_its_elements),
        cmocka_unit_test(test_an_array_that_ends_early_is_reported_once),
        cmocka_unit_test(test_indented_objects_are_records),
        cmocka_unit_test(test_a_bad_record_does_not_swallow_the_next),
        cmocka_unit_test(test_unreadable_text_names_the_cause),
        cmocka_unit_test(test_a_failed_allocation_never_passes_for_the_end_of_the_input),
        cmocka_unit_test(test_a_draft_is_removed_only_once_its_writer_is_gone),
        cmocka_unit_test(test_an_atomic_write_keeps_links_and_permissions),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
