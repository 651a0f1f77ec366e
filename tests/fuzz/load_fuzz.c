/* The input is a file given to `hookprof report`: collapsed text, a recording or neither. */
#include "report_formats.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct profile profile;
    struct error error = {""};
    if (profile_parse(&arena, "input", (struct bytes){data, size}, &profile, &error) == 0)
        write_some_format(&arena, &profile, size);
    else
        assert(strstr(error.message, "input"));
    arena_release(&arena);
    return 0;
}
