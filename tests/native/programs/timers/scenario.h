/* Programs that play the scenario that their argument names. */
#ifndef TIMERS_SCENARIO_H
#define TIMERS_SCENARIO_H

#include <dlfcn.h>
#include <hookprof.h>

#include "work.h"

#define OF_AGENT(function) ((__typeof__(&(function)))dlsym(RTLD_DEFAULT, #function))

/* An emulator translates code when it first runs. For a start, a sample and a stop that takes tens
 * of milliseconds, which a profile rightly counts. A profile before it keeps them out. */
static inline void rehearse(void)
{
    char text[32];
    REQUIRE(OF_AGENT(profiler_start)("cpu=1ms") == 0);
    burn(20);
    snprintf(text, sizeof text, "%d %s", getpid(), "");
    REQUIRE(OF_AGENT(profiler_stop)() == 0);
}

static inline void start_if_asked(void)
{
    if (!getenv("REHEARSED_COMMAND"))
        return;
    rehearse();
    REQUIRE(OF_AGENT(profiler_start)(getenv("REHEARSED_COMMAND")) == 0);
}

static inline void stop_if_asked(void)
{
    REQUIRE(!getenv("REHEARSED_COMMAND") || OF_AGENT(profiler_stop)() == 0);
}

struct scenario {
    const char *name;
    void (*play)(void);
};

#define SCENARIO(name) \
    {                  \
#name, name    \
    }

/* Defines main. With REHEARSED_COMMAND it profiles the scenario alone. */
#define PLAY_ONE_OF(...)                                        \
    int main(int argc, char **argv)                             \
    {                                                           \
        static const struct scenario all[] = {__VA_ARGS__};     \
        REQUIRE(argc == 2);                                     \
        for (size_t i = 0; i < sizeof all / sizeof *all; i++) { \
            if (strcmp(all[i].name, argv[1]) == 0) {            \
                start_if_asked();                               \
                all[i].play();                                  \
                stop_if_asked();                                \
                return 0;                                       \
            }                                                   \
        }                                                       \
        return 2;                                               \
    }

#endif
