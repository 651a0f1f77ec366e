/* Calls libc as a foreign function interface does: by addresses from the library's handle. */
#include <dlfcn.h>

#include "calls.h"

#define IN_LIBC(name) ((__typeof__(&(name)))dlsym(libc, #name))

static void *libc;

FRAME static void mapping(void)
{
    char *start = IN_LIBC(mmap)(NULL, 3 * PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(start != MAP_FAILED && IN_LIBC(munmap)(start, PAGE) == 0);
    EXPECT(2 * PAGE);
}

FRAME static void sending(void)
{
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    REQUIRE(IN_LIBC(send)(ends[0], "hello", 5, 0) == 5);
    EXPECT(5);
}

int main(void)
{
    Dl_info library;
    REQUIRE(dladdr(dlsym(RTLD_NEXT, "getpid"), &library));
    libc = dlopen(library.dli_fname, RTLD_NOW);
    REQUIRE(libc);
    mapping();
    sending();
    return 0;
}
