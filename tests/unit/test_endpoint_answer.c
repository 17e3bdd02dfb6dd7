/* Replies in the shapes that servers use, and how two of them compare. */
#include "support/testing.h"

#include "measure/probe/comparison.h"
#include "proxy/events.h"

/* JSON is easier to read here with ' for ". */
static sb_status parse(const char *reply, endpoint_answer *out, sb_error *error) {
    char body[1024];
    size_t length = strlen(reply);
    require(length < sizeof body);
    for (size_t i = 0; i < length; i++)
        body[i] = (char)(reply[i] == '\'' ? '"' : reply[i]);
    return answer_parse(body, length, out, error);
}

static endpoint_answer parsed(const char *reply) {
    endpoint_answer answer;
    sb_error error;
    assert_ok(parse(reply, &answer, &error));
    return answer;
}

TEST(test_an_empty_error_beside_an_answer_is_no_failure) {
    static const char *const errors[] = {"null", "''", "{}", "false", "{'code':0,'message':''}"};
    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++) {
        char reply[256];
        snprintf(reply, sizeof reply, "{'error':%s,'choices':[{'text':'a','error':%s}]}", errors[i],
                 errors[i]);
        endpoint_answer answer = parsed(reply);
        assert_string_equal(answer.text.bytes, "a");
        answer_free(&answer);
    }
}

TEST(test_every_form_of_logprobs_reads_alike) {
    static const char *const replies[] = {
        "{'choices':[{'message':{'content':'a'},'logprobs':{'content':[{'token':'a','logprob':-1,"
        "'bytes':null,'top_logprobs':[{'token':'a','logprob':-1},{'token':'b','logprob':-3}]}]}}]}",
        "{'choices':[{'text':'a','logprobs':{'tokens':['a'],'token_logprobs':[-1],"
        "'top_logprobs':[{'b':-3,'a':-1}]}}]}",
        "\xEF\xBB\xBF{'choices':[{'text':'a','logprobs':{'tokens':['a'],'token_logprobs':[-1],"
        "'top_logprobs':[{'a':-1,'b':-3}]}}]}",
        ": ping\r\n\r\ndata:{'choices':[]}\r\n\r\ndata: {'choices':[{'text':'a','logprobs':{"
        "'content':[{'token':'?','bytes':[97],'logprob':-1,'top_logprobs':[{'token':'b',"
        "'logprob':-3},{'token':'a','logprob':-1},{'token':'c','logprob':null}]}]},"
        "'finish_reason':'stop'}]}",
    };
    for (size_t i = 0; i < sizeof replies / sizeof *replies; i++) {
        endpoint_answer answer = parsed(replies[i]);
        assert_string_equal(answer.text.bytes, "a");
        assert_int_equal(answer.token_count, 1);
        assert_string_equal(answer.tokens[0].chosen.text.bytes, "a");
        assert_string_equal(answer.tokens[0].top[1].text.bytes, "b");
        assert_true(token_gap(&answer.tokens[0]) == 2);
        answer_free(&answer);
    }
}

TEST(test_reasoning_and_tool_calls_count_as_output_whether_streamed_or_not) {
    endpoint_answer whole =
        parsed("{'choices':[{'message':{'reasoning':'hm','content':'ok','tool_calls'"
               ":[{'id':'1','function':{'name':'f','arguments':'{}'}}]}}],"
               "'system_fingerprint':null,'timings':{'cache_n':7}}");
    endpoint_answer streamed = parsed(
        "data: {'choices':[{'delta':{'reasoning_content':'hm','content':null}}]}\n\n"
        "data: {'choices':[{'delta':{'content':'ok','tool_calls':[{'id':'2','function':{'name':'f',"
        "'arguments':'{'}}]}}]}\n\n"
        "data: {'choices':[{'delta':{'tool_calls':[{'function':{'arguments':'}'}}]}}]}\n\n"
        "data: [DONE]\n\n");
    assert_string_equal(whole.text.bytes, "ok");
    assert_string_equal(whole.output.bytes, "hmokf{}");
    assert_string_equal(whole.fingerprint, "");
    assert_int_equal(whole.cached_tokens, 7);
    assert_int_equal(streamed.cached_tokens, -1);
    assert_false(comparison_differs(compare_answers(&whole, &streamed)));
    answer_free(&whole);
    answer_free(&streamed);
}

TEST(test_what_is_no_whole_answer_is_refused) {
    static const char *const cases[][2] = {
        {"data: {'choices':[{'text':'a'}]}\n\n", "cut off"},
        {"data: {'choices':[{'text':'a'}]}\n\ndata: {'error':{'message':'no GPU'}}\n\n", "no GPU"},
        {"{'choices':[{'text':'a','finish_reason':'error'}]}", "ended in an error"},
        {"data: {'choices':[{'text':'a','finish_reason':'abort'}]}\n\n", "ended in an error"},
        {"event: error\ndata: {'message':'no GPU'}\n\ndata: [DONE]\n\n", "an error: no GPU"},
        {"data: {'choices':[{'text':'a'}]}\nevent: error\n\ndata: [DONE]\n\n", "ended in an error"},
        {"<html>\nSign in", "not JSON: <html> Sign in"},
        {"{'choices':[{'text':", "not JSON"},
        {"{'choices':[]}", "no choices"},
        {"", "it is empty"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        endpoint_answer answer;
        sb_error error;
        assert_fails(parse(cases[i][0], &answer, &error), SB_ERR_SYSTEM, cases[i][1]);
        assert_false(answer.answered);
        answer_free(&answer);
    }
}

TEST(test_logprobs_compare_up_to_the_split_and_not_beyond) {
    endpoint_answer a =
        parsed("{'choices':[{'text':'abz','logprobs':{'tokens':['a','b','z'],"
               "'token_logprobs':[-1,-1,-1],'top_logprobs':[{},{'b':-1,'c':-2},{}]}}]}");
    endpoint_answer b =
        parsed("{'choices':[{'text':'acz','logprobs':{'tokens':['a','c','z'],"
               "'token_logprobs':[-1,-1.5,-9],'top_logprobs':[{},{'b':-2,'c':-1.5},{}]}}]}");
    comparison difference = compare_answers(&a, &b);
    assert_true(difference.splits);
    assert_int_equal(difference.shared, 1);
    assert_true(difference.largest_error == 1 && difference.mean_error == 0.5);
    answer_free(&a);
    answer_free(&b);
}

TEST(test_candidates_that_are_spelled_alike_make_no_difference) {
    endpoint_answer a =
        parsed("{'choices':[{'text':'a','logprobs':{'content':[{'token':'a','logprob':0,"
               "'top_logprobs':[{'token':'','logprob':-1},{'token':'','logprob':-2}]}]}}]}");
    assert_false(comparison_differs(compare_answers(&a, &a)));
    answer_free(&a);
}

TEST(test_without_logprobs_whole_words_are_counted) {
    endpoint_answer a = parsed("{'choices':[{'text':'born in 東京 Queens'}]}");
    endpoint_answer b = parsed("{'choices':[{'text':'born in 東京 Quebec'}]}");
    assert_int_equal(compare_answers(&a, &b).shared, 4);
    assert_int_equal(compare_answers(&a, &a).shared, 5);
    answer_free(&a);
    answer_free(&b);
}

TEST(test_a_stream_keeps_the_event_that_follows_a_byte_order_mark) {
    endpoint_answer answer = parsed("\xEF\xBB\xBF"
                                    "data: {'choices':[{'text':'a'}]}\n\n"
                                    "data: {'choices':[{'text':'b'}]}\n\ndata: [DONE]\n\n");
    assert_string_equal(answer.text.bytes, "ab");
    answer_free(&answer);
}

TEST(test_of_a_whole_vocabulary_of_candidates_the_likeliest_are_kept) {
    sb_buffer body = {0};
    sb_buffer_append_text(&body, "{\"choices\":[{\"logprobs\":{\"tokens\":[\"a\"],"
                                 "\"top_logprobs\":[{\"a\":-0.5");
    for (int rank = 1000; rank > 0; rank--)
        sb_buffer_printf(&body, ",\"%d\":-%d", rank, rank);
    sb_buffer_append_text(&body, "}]}}]}");
    endpoint_answer answer;
    sb_error error;
    assert_ok(answer_parse(body.bytes, body.length, &answer, &error));
    assert_int_equal(answer.tokens[0].top_count, ANSWER_MOST_CANDIDATES);
    for (int rank = 0; rank < ANSWER_MOST_CANDIDATES; rank++)
        assert_true(answer.tokens[0].top[rank].logprob == (rank ? -rank : -0.5));
    answer_free(&answer);
    sb_buffer_free(&body);
}

/* Searching the line anew after each byte would take longer than a test may run. */
TEST(test_a_long_event_may_arrive_a_byte_at_a_time) {
    enum { LENGTH = 2 << 20 };
    event_reader reader = {0};
    sse_feed(&reader.lines, "data:", 5);
    for (size_t i = 0; i < LENGTH; i++) {
        require(!event_reader_next(&reader));
        sse_feed(&reader.lines, "a", 1);
    }
    sse_feed(&reader.lines, "\n\n", 2);
    json_t *event = event_reader_next(&reader);
    assert_int_equal(json_string_length(json_object_get(event, "data")), LENGTH);
    json_decref(event);
    event_reader_free(&reader);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_empty_error_beside_an_answer_is_no_failure),
        cmocka_unit_test(test_every_form_of_logprobs_reads_alike),
        cmocka_unit_test(test_reasoning_and_tool_calls_count_as_output_whether_streamed_or_not),
        cmocka_unit_test(test_what_is_no_whole_answer_is_refused),
        cmocka_unit_test(test_logprobs_compare_up_to_the_split_and_not_beyond),
        cmocka_unit_test(test_candidates_that_are_spelled_alike_make_no_difference),
        cmocka_unit_test(test_without_logprobs_whole_words_are_counted),
        cmocka_unit_test(test_a_stream_keeps_the_event_that_follows_a_byte_order_mark),
        cmocka_unit_test(test_of_a_whole_vocabulary_of_candidates_the_likeliest_are_kept),
        cmocka_unit_test(test_a_long_event_may_arrive_a_byte_at_a_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
