/* waits [LIBRARY]: opens LIBRARY, says so, and stays until its input ends. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    if (argc > 1 && !dlopen(argv[1], RTLD_NOW))
        return 2;
    puts("ready");
    fflush(stdout);
    return getchar() != EOF;
}
