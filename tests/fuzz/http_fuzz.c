/* Any request is judged by the time it fills the buffer, and a refusal has a reason. */
#include <assert.h>

#include "cli/serve/http.h"
#include "cli/serve/listener.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct http_request request;
    struct error error = {""};
    enum http_status status = http_parse((struct word){(const char *)data, size}, &request, &error);
    assert(status != HTTP_INCOMPLETE || size < HTTP_REQUEST_LIMIT);
    assert(status == HTTP_INCOMPLETE || status == HTTP_OK || error.message[0]);
    if (status != HTTP_OK)
        return 0;
    assert(request.path.length > 0 && request.path.start[0] == '/');
    struct word value;
    if (http_parameter(request.query, "seconds", &value))
        assert(value.start + value.length <= request.query.start + request.query.length);
    host_is_loopback(request.host);
    return 0;
}
