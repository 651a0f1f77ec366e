// Calls that reach malloc through another hooked function, each ROUNDS times.
#include <cstring>
#include <new>

#include "fixture.h"

FRAME void by_new()
{
    keep(::operator new(1009));
}

FRAME void by_array_new()
{
    keep(new char[1013]);
}

FRAME void by_nothrow_new()
{
    keep(new (std::nothrow) char[1019]);
}

FRAME void by_realloc()
{
    keep(realloc(nullptr, 1021));
}

FRAME void by_reallocarray()
{
    keep(reallocarray(nullptr, 1031, 1));
}

FRAME int main(int argc, char **argv)
{
    for (long left = argc > 1 ? strtol(argv[1], nullptr, 10) : 1; left > 0; left--) {
        by_new();
        by_array_new();
        by_nothrow_new();
        by_realloc();
        by_reallocarray();
    }
    return 0;
}
