/* Opens libpython after the profile has started, and runs the script argv[2]. */
#include <dlfcn.h>

#include "fixture.h"

int main(int argc, char **argv)
{
    void *python = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
    REQUIRE(python);
    int (*run)(int, char **) = (int (*)(int, char **))dlsym(python, "Py_BytesMain");
    argv[1] = argv[0];
    return run(argc - 1, argv + 1);
}
