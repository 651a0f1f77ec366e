/* usage: vanished_stack guard_in_frame|freed_fiber|rootless_fiber
 * Allocates, takes away memory in which that stack lay, and allocates from further down. */
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "fixture.h"

enum { PAGE = 64 << 10, STACK_SIZE = 4 * PAGE, ROUNDS = 10 };

static FRAME void allocate(size_t size)
{
    for (volatile int i = 0; i < ROUNDS; i++)
        free(malloc(size));
}

static FRAME void further_down(void)
{
    char room[8 * PAGE];
    keep(room);
    allocate(5);
}

static FRAME void before(void)
{
    char room[2 * PAGE];
    keep(room);
    allocate(100);
}

static FRAME void after(void)
{
    allocate(1);
}

static FRAME void behind_guard(void)
{
    const size_t guard_size = 3 * (size_t)PAGE;
    char room[4 * PAGE];
    char *guard = room + (-(uintptr_t)room & (PAGE - 1));
    REQUIRE(mprotect(guard, guard_size, PROT_NONE) == 0);
    after();
    REQUIRE(mprotect(guard, guard_size, PROT_READ | PROT_WRITE) == 0);
}

static FRAME void guard_in_frame(void)
{
    static void (*volatile const steps[])(void) = {further_down, before, behind_guard};
    for (volatile int i = 0; i < 3; i++)
        steps[i]();
}

static void (*run_fiber)(void *stack, void (*function)(void));

/* A hand-made switch that the tables know nothing of, so its rule leads past the fiber's top. */
static FRAME void run_rootless_fiber(void *stack, void (*function)(void))
{
    char *top = (char *)stack + STACK_SIZE;
#ifdef __x86_64__
    __asm__ volatile("mov %%rsp, %%rbx; mov %0, %%rsp; call *%1; mov %%rbx, %%rsp"
                     : "+D"(top), "+S"(function)
                     :
                     : "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "memory");
#else
    __asm__ volatile("mov x19, sp; mov sp, %0; blr %1; mov sp, x19"
                     : "+r"(top), "+r"(function)
                     :
                     : "x19", "x30", "memory");
#endif
}

#ifdef __GLIBC__
static void run_context(void *stack, void (*function)(void))
{
    ucontext_t home;
    ucontext_t fiber;
    REQUIRE(getcontext(&fiber) == 0);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE};
    fiber.uc_link = &home;
    makecontext(&fiber, function, 0);
    REQUIRE(swapcontext(&home, &fiber) == 0);
}
#endif

static void *run_fibers(void *lower)
{
    char *upper = (char *)lower + STACK_SIZE;
    run_fiber(lower, before);
    run_fiber(upper, before);
    REQUIRE(munmap(upper, STACK_SIZE) == 0);
    run_fiber(lower, after);
    return NULL;
}

/* The fibers' stacks lie right below the thread's, with no guard page between. */
static void freed_fiber(void)
{
    char *memory = mmap(NULL, 3 * (size_t)STACK_SIZE, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_attr_t attributes;
    pthread_t thread;
    REQUIRE(memory != MAP_FAILED && pthread_attr_init(&attributes) == 0);
    REQUIRE(pthread_attr_setstack(&attributes, memory + 2 * (size_t)STACK_SIZE, STACK_SIZE) == 0);
    REQUIRE(pthread_create(&thread, &attributes, run_fibers, memory) == 0);
    REQUIRE(pthread_join(thread, NULL) == 0);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    run_fiber = run_rootless_fiber;
#ifdef __GLIBC__
    if (strcmp(argv[1], "freed_fiber") == 0)
        run_fiber = run_context;
#endif
    if (strcmp(argv[1], "guard_in_frame") == 0)
        guard_in_frame();
    else
        freed_fiber();
    return 0;
}
