#include "symbol/cxx_runtime.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_PATH = 512, USUAL_OUTPUT = 64 << 10 };

static int copy_runtime_path(struct dl_phdr_info *object, size_t size, void *path)
{
    (void)size;
    const char *name = object->dlpi_name ? object->dlpi_name : "";
    const char *slash = strrchr(name, '/');
    const char *file = slash ? slash + 1 : name;
    if ((strncmp(file, "libstdc++", strlen("libstdc++")) != 0 &&
         strncmp(file, "libc++abi", strlen("libc++abi")) != 0) ||
        strlen(name) >= LONGEST_PATH)
        return 0;
    memcpy(path, name, strlen(name) + 1);
    return 1;
}

static void *open_runtime(bool may_load)
{
    char path[LONGEST_PATH];
    /* The handle reaches a library opened with RTLD_LOCAL, and keeps it from being unloaded. */
    if (dl_iterate_phdr(copy_runtime_path, path))
        return dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (!may_load)
        return NULL;
    void *library = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NODELETE);
    return library ? library : dlopen("libc++abi.so.1", RTLD_LAZY | RTLD_NODELETE);
}

static void find_demangler(struct cxx_runtime *runtime)
{
    runtime->searched = true;
    runtime->library = open_runtime(runtime->may_load);
    if (runtime->library)
        runtime->demangle = dlsym(runtime->library, "__cxa_demangle");
    /* A failure of ours must not show in the host's next dlerror. */
    if (!runtime->demangle && (runtime->library || runtime->may_load))
        dlerror();
    if (!runtime->demangle)
        return;
    /* With a buffer of ours, no block passes between our allocator and the library's, which
     * RTLD_DEEPBIND can make a different one. */
    runtime->output = malloc(USUAL_OUTPUT);
    runtime->capacity = USUAL_OUTPUT;
}

const char *cxx_runtime_demangle(struct cxx_runtime *runtime, const char *mangled)
{
    if (!runtime->searched)
        find_demangler(runtime);
    if (!runtime->output)
        return NULL;
    size_t capacity = runtime->capacity;
    int status = 0;
    char *text = runtime->demangle(mangled, runtime->output, &capacity, &status);
    if (text && text != runtime->output) {
        runtime->output = text;
        runtime->capacity = capacity;
    }
    return text;
}

void cxx_runtime_release(struct cxx_runtime *runtime)
{
    if (runtime->output)
        free(runtime->output);
    if (runtime->library)
        dlclose(runtime->library);
    *runtime = (struct cxx_runtime){.may_load = runtime->may_load};
}
