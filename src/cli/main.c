#include <stdio.h>
#include <string.h>

int main(int count, char **arguments)
{
    if (count == 2 && strcmp(arguments[1], "--version") == 0) {
        puts("hookprof " HOOKPROF_VERSION);
        return 0;
    }
    fputs("usage: hookprof --version\n", stderr);
    return 2;
}
