/* Inlined calls at known lines, a cold part, aliases, an import and a function nobody calls. */
#include <stdio.h>
#include <stdlib.h>

static volatile int sink;

static inline __attribute__((always_inline)) void innermost(int value)
{
    sink = value; /* the store */
}

static inline __attribute__((always_inline)) void middle(int value)
{
    innermost(value); /* the inner call */
}

__attribute__((noinline)) void outer(int value)
{
    middle(value); /* the outer call */
}

void __outer(int value) __attribute__((alias("outer")));
void outer_by_a_longer_name(int value) __attribute__((weak, alias("outer")));

static __attribute__((noinline)) int private_function(int value, int constant)
{
    for (int i = 0; i < value; i++)
        middle(i * constant);
    if (__builtin_expect(sink == -1, 0))
        abort();
    return sink;
}

#define TIMES_8(code) code code code code code code code code

/* Long enough that, put at address 0 by --gc-sections, it seems to cover the others. */
void discarded(int value) // NOLINT(readability-function-size)
{
    TIMES_8(TIMES_8(TIMES_8(middle(value); sink += value; sink *= value; sink ^= value;)))
}

int main(int argc, char **argv)
{
    outer(argc);
    puts(argv[0]);
    return private_function(argc, 3) == -2;
}
