#include <errno.h>

#include "cli/serve/http.h"
#include "cli/serve/listener.h"
#include "support/unit.h"

static struct http_request request;
static struct error error;

static const char *text_of(struct word word)
{
    return arena_copy(test_arena, word.start, word.length);
}

START_TEST(a_request_is_complete_only_with_its_last_byte)
{
    static const char text[] = "GET /a/b?gc=1&seconds=5 HTTP/1.1\r\nhOsT:  here:1 \r\n\r\n";
    for (size_t size = 0; size < sizeof text - 1; size++)
        ck_assert_int_eq(http_parse((struct word){text, size}, &request, &error), HTTP_INCOMPLETE);
    ck_assert_int_eq(http_parse(word_of(text), &request, &error), HTTP_OK);
    ck_assert_str_eq(text_of(request.path), "/a/b");
    ck_assert_str_eq(text_of(request.host), "here:1");
    struct word value;
    ck_assert(http_parameter(request.query, "seconds", &value));
    ck_assert_str_eq(text_of(value), "5");
    ck_assert(!http_parameter(request.query, "second", &value));
}
END_TEST

static const struct {
    const char *text;
    enum http_status status;
} requests[] = {
    {"GET / HTTP/1.0\n\n", HTTP_OK},
    {"GET / HTTP/1.1\r\nContent-Length: 0\r\n\r\n", HTTP_OK},
    {"POST / HTTP/1.1\r\n", HTTP_BAD_METHOD},
    {"GET /\r\n", HTTP_BAD_REQUEST},
    {"GET heap HTTP/1.1\r\n", HTTP_BAD_REQUEST},
    {"PRI * HTTP/2.0\r\n", HTTP_BAD_REQUEST},
    {"\x16\x03\x01", HTTP_BAD_REQUEST},
    {"GET / HTTP/1.1\r\nContent-Length: 9999999999\r\n", HTTP_BODY_TOO_LARGE},
    {"GET / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n", HTTP_BODY_TOO_LARGE},
};

START_TEST(a_request_is_judged_as_soon_as_it_can_be)
{
    ck_assert_int_eq(http_parse(word_of(requests[_i].text), &request, &error), requests[_i].status);
}
END_TEST

static enum http_status status_at_size(int size)
{
    static const char frame[] = "GET / HTTP/1.1\nX: \n\n";
    const char *text =
        arena_printf(test_arena, "GET / HTTP/1.1\nX: %0*d\n\n", size - (int)strlen(frame), 0);
    return http_parse(word_of(text), &request, &error);
}

START_TEST(the_size_limit_is_exact)
{
    ck_assert_int_eq(status_at_size(HTTP_REQUEST_LIMIT), HTTP_OK);
    ck_assert_int_eq(status_at_size(HTTP_REQUEST_LIMIT + 1), HTTP_HEAD_TOO_LARGE);
}
END_TEST

static const struct {
    const char *text;
    const char *meaning; /* NULL if it is refused */
    bool is_loopback;
} addresses[] = {
    {LISTEN_DEFAULT, "127.0.0.1:6060", true},
    {"80", "127.0.0.1:80", true},
    {":80", "127.0.0.1:80", true},
    {"localhost:0", "127.0.0.1:0", true},
    {"127.9.9.9:65535", "127.9.9.9:65535", true},
    {"[::1]:80", "[::1]:80", true},
    {"0.0.0.0:80", "0.0.0.0:80", false},
    {"[::]:80", "[::]:80", false},
    {.text = "127.0.0.1"},
    {.text = "127.0.0.1:65536"},
    {.text = "name.invalid:80"},
    {.text = "::1:80"},
    {.text = ""},
};

START_TEST(an_address_is_loopback_unless_it_says_otherwise)
{
    union socket_address address;
    int result = address_parse(addresses[_i].text, &address, &error);
    ck_assert_int_eq(result, addresses[_i].meaning ? 0 : -EINVAL);
    if (result < 0)
        return;
    char text[ADDRESS_TEXT_SIZE];
    address_text(&address, text);
    ck_assert_str_eq(text, addresses[_i].meaning);
    ck_assert_int_eq(address_is_loopback(&address), addresses[_i].is_loopback);
}
END_TEST

START_TEST(only_names_outside_dns_count_as_this_machine)
{
    static const char *const ours[] = {"",      "localhost", "LocalHost:1", "127.0.0.1:1",
                                       "[::1]", "[::1]:1"};
    static const char *const others[] = {"name.invalid", "localhost.invalid:1",
                                         "127.0.0.1.invalid"};
    for (size_t i = 0; i < COUNT_OF(ours); i++)
        ck_assert_msg(host_is_loopback(word_of(ours[i])), "%s", ours[i]);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        ck_assert_msg(!host_is_loopback(word_of(others[i])), "%s", others[i]);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_request_is_complete_only_with_its_last_byte);
    tcase_add_loop_test(tests, a_request_is_judged_as_soon_as_it_can_be, 0, COUNT_OF(requests));
    tcase_add_test(tests, the_size_limit_is_exact);
    tcase_add_loop_test(tests, an_address_is_loopback_unless_it_says_otherwise, 0,
                        COUNT_OF(addresses));
    tcase_add_test(tests, only_names_outside_dns_count_as_this_machine);
}
