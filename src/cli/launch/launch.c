#include "cli/launch/launch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/sys.h"
#include "cli/agent_setup.h"

/* LD_PRELOAD has no quoting: the loader splits it at spaces and colons, and expands $NAME. Such
 * a path is given as a descriptor that stays open in this process. */
static int preloadable_name(struct arena *arena, const char **path, struct error *error)
{
    if (!strpbrk(*path, " \t\n:$"))
        return 0;
    int fd = sys_open(*path, O_RDONLY, 0);
    if (fd < 0)
        return fail_errno(error, fd, "cannot open %s", *path);
    *path = arena_printf(arena, "/proc/%d/fd/%d", getpid(), fd);
    return 0;
}

/* musl's loader ends a program that is given glibc's agent, and a child may be such a program.
 * It skips a path that it cannot open, and only glibc's loader knows $LIB: a directory a few levels
 * down, from which the dots lead back to the root. */
static const char *hidden_from_musl(struct arena *arena, const char *path)
{
    glob_t loaders;
    if (glob("/lib/ld-musl-*.so.1", 0, NULL, &loaders) != 0)
        return path;
    globfree(&loaders);
    return arena_printf(arena, "/$LIB/../../../..%s", path);
}

static char *prepended(struct arena *arena, const char *name, const char *first)
{
    const char *rest = getenv(name);
    return rest && *rest ? arena_printf(arena, "%s=%s:%s", name, first, rest)
                         : arena_printf(arena, "%s=%s", name, first);
}

static bool have_same_name(const char *setting, const char *other)
{
    return strncmp(setting, other, strcspn(other, "=") + 1) == 0;
}

int launch_environment(struct arena *arena, const struct executable *executable,
                       const char *command_text, char ***environment, struct error *error)
{
    const char *agent = NULL;
    int result = agent_find(arena, executable->libc, &agent, error);
    if (result < 0 && strcmp(executable->libc, own_libc) != 0)
        return fail(error, -ENOEXEC,
                    "%s runs on %s, but this hookprof is built for %s; use one built for %s, or "
                    "put its agent beside this one's as libhookprof-%s.so",
                    executable->path, executable->libc, own_libc, executable->libc,
                    executable->libc);
    if (result < 0 || (result = preloadable_name(arena, &agent, error)) < 0)
        return result;
    if (strcmp(executable->libc, "glibc") == 0)
        agent = hidden_from_musl(arena, agent);
    VECTOR(char *) ours = {0}, all = {0};
    *VECTOR_PUSH(arena, &ours) = prepended(arena, "LD_PRELOAD", agent);
    *VECTOR_PUSH(arena, &ours) = arena_printf(arena, "HOOKPROF_COMMAND=%s", command_text);
    /* Its runtime otherwise ends the program for not being the first library. */
    if (executable->uses_address_sanitizer)
        *VECTOR_PUSH(arena, &ours) = prepended(arena, "ASAN_OPTIONS", "verify_asan_link_order=0");
    for (char **setting = environ; *setting; setting++) {
        bool is_replaced = have_same_name(*setting, "HOOKPROF_ROOT=");
        for (size_t i = 0; i < ours.count; i++)
            is_replaced |= have_same_name(*setting, ours.items[i]);
        if (!is_replaced)
            *VECTOR_PUSH(arena, &all) = *setting;
    }
    for (size_t i = 0; i < ours.count; i++)
        *VECTOR_PUSH(arena, &all) = ours.items[i];
    *VECTOR_PUSH(arena, &all) = NULL;
    *environment = all.items;
    return 0;
}

/* Returns only if it fails. A file with no "#!" is a shell script, as for execvp. */
static void execute(struct arena *arena, const char *path, char *const *words,
                    char *const *environment)
{
    execve(path, words, environment);
    if (errno != ENOEXEC)
        return;
    VECTOR(char *) shell = {0};
    *VECTOR_PUSH(arena, &shell) = arena_string(arena, "/bin/sh");
    *VECTOR_PUSH(arena, &shell) = arena_string(arena, path);
    do
        *VECTOR_PUSH(arena, &shell) = *++words;
    while (*words);
    execve(shell.items[0], shell.items, environment);
}

pid_t launch(struct arena *arena, const char *path, char *const *words, char *const *environment,
             const struct relay *relay, struct error *error)
{
    int verdict[2];
    if (pipe2(verdict, O_CLOEXEC) < 0)
        return fail_errno(error, -errno, "cannot run '%s'", words[0]);
    pid_t child = fork();
    int failure = errno;
    if (child == 0) {
        relay_restore(relay);
        execute(arena, path, words, environment);
        failure = errno;
        sys_write_all(verdict[1], &failure, sizeof failure);
        _exit(EXIT_FAILURE);
    }
    close(verdict[1]);
    bool has_failed = child < 0 || read(verdict[0], &failure, sizeof failure) == sizeof failure;
    close(verdict[0]);
    if (!has_failed)
        return child;
    if (child > 0)
        waitpid(child, NULL, 0);
    if (failure == ENOENT)
        return fail(error, -ENOENT, "cannot run '%s': its loader is missing", words[0]);
    return fail_errno(error, -failure, "cannot run '%s'", words[0]);
}

void launch_let_go_of_descriptors(const struct outputs *outputs)
{
    DIR *list = opendir("/proc/self/fd");
    if (!list)
        return;
    int nothing = sys_open("/dev/null", O_RDWR, 0);
    for (const struct dirent *entry; (entry = readdir(list));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        struct stat file;
        /* All that we opened ourselves is close-on-exec. */
        if (entry->d_name[0] == '.' || fd == STDERR_FILENO || fcntl(fd, F_GETFD) != 0 ||
            fstat(fd, &file) < 0 || outputs_use_file(outputs, &file))
            continue;
        if (fd > STDERR_FILENO)
            close(fd);
        else
            dup2(nothing, fd);
    }
    sys_close(nothing);
    closedir(list);
}
