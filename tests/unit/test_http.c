/* What the hub's tests do not reach: bodies that are sent, and streams that break. */
#include "support/testing.h"

#include "net/http.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define REPLY(status, length, body)                                                                \
    "HTTP/1.1 " status "\r\nConnection: close\r\nContent-Length: " #length "\r\n"                  \
    "Retry-After: 0\r\nX-Note:  a\033b \r\n\r\n" body

/* Gives each reply on a connection of its own, once the body "ping" has come. */
typedef struct {
    const char *const *replies;
    int listener;
    sb_buffer requests;
} mock_server;

static void *serve(void *context) {
    mock_server *server = context;
    for (const char *const *reply = server->replies; *reply; reply++) {
        int connection = accept(server->listener, NULL, NULL);
        size_t start = server->requests.length;
        char byte;
        while (!strstr(sb_buffer_text(&server->requests) + start, "\r\n\r\nping") &&
               read(connection, &byte, 1) == 1)
            sb_buffer_append_byte(&server->requests, byte);
        dprintf(connection, "%s", *reply);
        close(connection);
    }
    close(server->listener);
    return NULL;
}

static sb_status post(mock_server *server, http_request request, http_response *response,
                      sb_error *error) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    server->listener = socket(AF_INET, SOCK_STREAM, 0);
    require(bind(server->listener, (struct sockaddr *)&address, size) == 0);
    require(listen(server->listener, 4) == 0);
    require(getsockname(server->listener, (struct sockaddr *)&address, &size) == 0);
    pthread_t thread;
    require(pthread_create(&thread, NULL, serve, server) == 0);

    char url[64];
    snprintf(url, sizeof url, "http://127.0.0.1:%d/v1", ntohs(address.sin_port));
    request.method = "POST";
    request.url = url;
    request.body = "ping";
    request.body_length = 4;
    request.retries = 3;
    http_client *client;
    require(http_client_new(&client, error) == SB_OK);
    sb_status status = http_send(client, &request, response, error);
    http_client_free(client);
    pthread_join(thread, NULL);
    return status;
}

static sb_status collect(void *context, const http_response *response, const char *bytes,
                         size_t length, sb_error *error) {
    assert_int_equal(response->status, 200);
    sb_buffer_append(context, bytes, length);
    return memchr(bytes, '!', length) ? SB_FAIL(error, SB_ERR_CANCELLED, "enough") : SB_OK;
}

TEST(test_a_post_is_sent_again_until_it_gets_an_answer_that_will_not_change) {
    const char *const replies[] = {REPLY("429 Busy", 4, "wait"), REPLY("400 Bad", 3, "why"), NULL};
    const char *const headers[] = {"Content-Type: text/plain", NULL};
    mock_server server = {.replies = replies};
    http_response response;
    sb_error error;
    assert_ok(post(&server, (http_request){.headers = headers, .bearer_token = "made-up"},
                   &response, &error));
    assert_int_equal(response.status, 400);
    assert_string_equal(response.body.bytes, "why");
    assert_string_equal(http_header(&response, "x-note"), "a b");
    const char *second = strstr(sb_buffer_text(&server.requests), "pingPOST /v1 ");
    require(second);
    assert_non_null(strstr(second, "Content-Type: text/plain\r\n"));
    assert_non_null(strstr(second, "Authorization: Bearer made-up\r\n"));
    http_response_free(&response);
    sb_buffer_free(&server.requests);
}

static void check_stream(const char *reply, sb_status expected, const char *words,
                         const char *received) {
    const char *const replies[] = {REPLY("503 Busy", 4, "wait"), reply, NULL};
    mock_server server = {.replies = replies};
    sb_buffer stream = {0};
    http_response response;
    sb_error error;
    assert_fails(
        post(&server, (http_request){.receive = collect, .context = &stream}, &response, &error),
        expected, words);
    assert_string_equal(sb_buffer_text(&stream), received);
    http_response_free(&response);
    sb_buffer_free(&stream);
    sb_buffer_free(&server.requests);
}

TEST(test_a_stream_that_breaks_is_not_repeated) {
    check_stream(REPLY("200 OK", 9, "half"), SB_ERR_SYSTEM, "bytes", "half");
}

TEST(test_the_receiver_can_end_a_stream) {
    check_stream(REPLY("200 OK", 9, "!"), SB_ERR_CANCELLED, "enough", "!");
}

TEST(test_another_scheme_or_a_broken_header_is_refused_unsent) {
    http_client *client;
    http_response response;
    sb_error error;
    assert_ok(http_client_new(&client, &error));
    http_request request = {.url = "file:///dev/null"};
    assert_fails(http_send(client, &request, &response, &error), SB_ERR_ARGUMENT, "http://");
    request = (http_request){.url = "http://127.0.0.1:0", .bearer_token = "a\r\nb"};
    assert_fails(http_send(client, &request, &response, &error), SB_ERR_ARGUMENT, "line break");
    http_client_free(client);
}

int main(void) {
    setenv("no_proxy", "*", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_post_is_sent_again_until_it_gets_an_answer_that_will_not_change),
        cmocka_unit_test(test_a_stream_that_breaks_is_not_repeated),
        cmocka_unit_test(test_the_receiver_can_end_a_stream),
        cmocka_unit_test(test_another_scheme_or_a_broken_header_is_refused_unsent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
