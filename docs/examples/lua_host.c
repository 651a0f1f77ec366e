/* Runs a Lua script under hookprof, with the script's frames in every stack.
 *
 *     cc lua_host.c -o lua_host $(pkg-config --cflags --libs hookprof lua5.4)
 *     ./lua_host nativemem,cstack=vm,file=lua.html script.lua
 */
#include <hookprof.h>
#include <lauxlib.h>
#include <lualib.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

/* Lua's own stack cannot be read from a signal handler, or while Lua is resizing it. So a debug
 * hook keeps a copy, in which the first `depth` calls are always whole. */
enum { DEEPEST = 256 };
static struct call {
    const void *id;
    char function[64];
    char file[LUA_IDSIZE];
    _Atomic int line;
    _Atomic int is_c;
} calls[DEEPEST];
static _Atomic int depth;

/* Copies the call at `level` and its callers, unless they are there. Returns its depth. */
static int copy_call(lua_State *lua, int level)
{
    lua_Debug info;
    if (level == DEEPEST || !lua_getstack(lua, level, &info))
        return depth;
    for (int i = depth; i > 0; i--)
        if (calls[i - 1].id == info.i_ci)
            return i;
    depth = copy_call(lua, level + 1);
    if (depth == DEEPEST)
        return depth;
    struct call *call = &calls[depth];
    lua_getinfo(lua, "nSl", &info);
    snprintf(call->function, sizeof call->function, "%s",
             info.name           ? info.name
             : *info.what == 'm' ? "main chunk"
                                 : "?");
    snprintf(call->file, sizeof call->file, "%s", info.short_src);
    call->id = info.i_ci;
    call->line = info.currentline;
    call->is_c = *info.what == 'C';
    return ++depth;
}

static void follow_lua(lua_State *lua, lua_Debug *event)
{
    depth = copy_call(lua, 0);
    if (event->event == LUA_HOOKLINE) {
        calls[depth - 1].line = event->currentline;
    } else if (event->event != LUA_HOOKCALL && calls[depth - 1].id == event->i_ci) {
        depth--; /* it returns, or a tail call has replaced it */
        if (event->event == LUA_HOOKTAILCALL)
            depth = copy_call(lua, 0);
    }
}

/* Each C function that has a callee reached it through one of the marked entry points. */
static void list_frames(void *thread, struct profiler_stack *stack)
{
    if (stack->thread_id != *(const pid_t *)thread)
        return;
    for (int i = depth - 1; i >= 0; i--) {
        const struct call *call = &calls[i];
        profiler_add_frame(stack, call->function, call->file, call->is_c ? 0 : call->line);
        if (i == 0 || calls[i - 1].is_c)
            profiler_place_frames(stack, NULL);
    }
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: lua_host COMMAND SCRIPT\n");
        return 2;
    }
    pid_t thread = getpid(); /* the main thread's id */
    const struct profiler_runtime runtime = {.size = sizeof runtime,
                                             .context = &thread,
                                             .list_frames = list_frames,
                                             .interpreter = (const void *)lua_pcallk};
    profiler_add_runtime(&runtime);
    profiler_mark_code(&runtime, (const void *)lua_pcallk, 0);
    profiler_mark_code(&runtime, (const void *)lua_callk, 0);
    profiler_mark_code(&runtime, (const void *)lua_resume, 0);

    lua_State *lua = luaL_newstate();
    luaL_openlibs(lua);
    lua_sethook(lua, follow_lua, LUA_MASKCALL | LUA_MASKRET | LUA_MASKLINE, 0);
    if (profiler_start(argv[1]) < 0) {
        fprintf(stderr, "%s\n", profiler_last_error());
        return 1;
    }

    const struct profiler_label labels[] = {{"script", argv[2]}, {NULL, NULL}};
    profiler_set_labels(labels);
    int failed = luaL_dofile(lua, argv[2]);
    profiler_set_labels(NULL);
    profiler_remove_runtime(&runtime);
    profiler_count("lua_scripts_failed", failed);
    if (failed)
        fprintf(stderr, "%s\n", lua_tostring(lua, -1));

    if (profiler_stop() < 0) {
        fprintf(stderr, "%s\n", profiler_last_error());
        failed = 1;
    }
    lua_close(lua);
    return failed;
}
