/* cxx_host [LIBRARY]: demangles as the agent does inside a host that has opened LIBRARY locally.
 * Prints the name, whether a loader error is pending, and whether libstdc++ is loaded. */
#include <dlfcn.h>
#include <stdio.h>

#include "symbol/demangle/demangle.h"

int main(int argc, char **argv)
{
    if (argc > 1 && !dlopen(argv[1], RTLD_LAZY | RTLD_LOCAL))
        return 2;
    struct arena arena = {0};
    struct cxx_runtime runtime = {.may_load = false};
    struct demangler demangler = {.arena = &arena, .runtime = &runtime};
    puts(demangle(&demangler, "_ZN4shop4TillIiE4ringEi"));
    cxx_runtime_release(&runtime);
    puts(dlerror() ? "error" : "clean");
    puts(dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD) ? "loaded" : "absent");
    return 0;
}
