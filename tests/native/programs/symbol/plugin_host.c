/* plugin_host [use PATH | close | rename FROM TO | remove PATH]... */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
    void *plugin = NULL;
    int failed = 0;
    for (int i = 1; i < argc && !failed; i++) {
        if (strcmp(argv[i], "use") == 0) {
            plugin = dlopen(argv[++i], RTLD_NOW);
            failed = !plugin;
            if (plugin)
                ((void (*)(void))dlsym(plugin, "enter"))();
        } else if (strcmp(argv[i], "close") == 0) {
            failed = !plugin || dlclose(plugin);
        } else if (strcmp(argv[i], "rename") == 0) {
            failed = rename(argv[i + 1], argv[i + 2]);
            i += 2;
        } else {
            failed = remove(argv[++i]);
        }
    }
    return failed != 0;
}
