/* unsafe_place PLACE [LIBRARY]: waits for a byte of input where no thread may be borrowed, and then
 * sleeps where one may. */
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <ucontext.h>

#include "target.h"

FRAME static void wait_for_input(void)
{
    char byte;
    say("ready");
    REQUIRE(read(STDIN_FILENO, &byte, 1) == 1);
}

static void in_handler(int signal)
{
    (void)signal;
    wait_for_input();
}

static int in_callback(struct dl_phdr_info *module, size_t size, void *context)
{
    (void)module, (void)size, (void)context;
    wait_for_input();
    return 1;
}

/* The library's constructor waits, with the loader's lock held. */
static void *load(void *library)
{
    REQUIRE(dlopen(library, RTLD_NOW));
    return NULL;
}

#ifdef __GLIBC__
static void run_fiber(void)
{
    static ucontext_t fiber, home;
    static char stack[32768];
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    fiber.uc_link = &home;
    makecontext(&fiber, wait_for_input, 0);
    swapcontext(&home, &fiber);
}
#endif

int main(int argc, char **argv)
{
    REQUIRE(argc >= 2);
    handle(SIGTERM, note_ending);
    block(SIGUSR2);
    pthread_t loader;
    if (strcmp(argv[1], "handler") == 0) {
        handle(SIGUSR1, in_handler);
        raise(SIGUSR1);
    } else if (strcmp(argv[1], "callback") == 0) {
        dl_iterate_phdr(in_callback, NULL);
    } else if (strcmp(argv[1], "constructor") == 0) {
        load(argv[2]);
    } else if (strcmp(argv[1], "constructor-elsewhere") == 0) {
        REQUIRE(pthread_create(&loader, NULL, load, argv[2]) == 0);
        pthread_join(loader, NULL);
#ifdef __GLIBC__
    } else if (strcmp(argv[1], "fiber") == 0) {
        run_fiber();
#endif
    } else {
        void *block = malloc(77777); /* waiting_allocator.c waits in this one */
        keep(block);
        free(block);
    }
    return sleep_until_the_end();
}
