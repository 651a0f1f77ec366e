/* Maps, unmaps and moves, and prints the bytes that each function leaves mapped.
 * usage: mmap_cases CASE */
#include "calls.h"

#define UNMAP(start, pages) REQUIRE(munmap(start, (pages)*PAGE) == 0)

FRAME static void whole(void)
{
    errno = EDOM;
    UNMAP(map_pages(NULL, 8, 0), 8);
    REQUIRE(mmap(NULL, 1, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    REQUIRE(errno == EDOM);
    EXPECT(PAGE);
}

FRAME static void in_parts(void)
{
    char *start = map_pages(NULL, 20, 0);
    UNMAP(start, 2);
    UNMAP(start + 17 * PAGE, 3);
    UNMAP(start + 8 * PAGE, 4);
    EXPECT(11 * PAGE);
}

FRAME static char *underneath(void)
{
    EXPECT(5 * PAGE);
    return map_pages(NULL, 10, 0);
}

FRAME static void on_top(char *start)
{
    int file = open("/proc/self/exe", O_RDONLY);
    map_pages(start + PAGE, 3, MAP_FIXED);
    void *view = mmap(start + 6 * PAGE, 2 * PAGE, PROT_READ, MAP_PRIVATE | MAP_FIXED, file, 0);
    REQUIRE(view != MAP_FAILED && mremap(view, 2 * PAGE, 9 * PAGE, MREMAP_MAYMOVE) != MAP_FAILED);
    EXPECT(3 * PAGE);
}

FRAME static char *before_move(void)
{
    EXPECT(2 * PAGE);
    return map_pages(NULL, 12, 0);
}

FRAME static void moving(char *start)
{
    char *shrunk = mremap(start, 4 * PAGE, 3 * PAGE, 0);
    REQUIRE(shrunk == start && mremap(shrunk, 3 * PAGE, 500 * PAGE, MREMAP_MAYMOVE) != MAP_FAILED);
    REQUIRE(mremap(start + 4 * PAGE, 3 * PAGE, 3 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED,
                   start + 8 * PAGE) == start + 8 * PAGE);
    EXPECT(503 * PAGE);
}

FRAME static void failing(void)
{
    char *start = map_pages(NULL, 6, 0);
    REQUIRE(munmap(start + 1, PAGE) == -1 && errno == EINVAL);
    REQUIRE(mremap(start, 2 * PAGE, 4 * PAGE, 0) == MAP_FAILED && errno == ENOMEM);
    REQUIRE(mmap(NULL, 0, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
    REQUIRE(errno == EINVAL);
    EXPECT(6 * PAGE);
}

FRAME static char *left_in_place(void)
{
    EXPECT(3 * PAGE);
    return map_pages(NULL, 3, 0);
}

FRAME static void moving_contents(char *start)
{
    enum { DONTUNMAP = 4 };
    REQUIRE(mremap(start, 3 * PAGE, 3 * PAGE, MREMAP_MAYMOVE | DONTUNMAP, NULL) != MAP_FAILED);
    EXPECT(3 * PAGE);
}

FRAME static void unmapped_unseen(void)
{
    char *start = map_pages(NULL, 4, 0);
    REQUIRE(syscall(SYS_munmap, start, 4 * PAGE) == 0 && map_pages(start, 4, 0) == start);
    EXPECT(4 * PAGE);
}

static _Atomic long handled;

FRAME static void in_handler(int signal)
{
    (void)signal;
    UNMAP(map_pages(NULL, 3, 0), 2);
    handled++;
}

FRAME static void *churn(void *unused)
{
    for (int i = 0; i < 3000 || handled < 100; i++) {
        char *start = mremap(map_pages(NULL, 2, 0), 2 * PAGE, 5 * PAGE, MREMAP_MAYMOVE);
        UNMAP(start + 2 * PAGE, 1);
        UNMAP(start, 2);
        UNMAP(start + 3 * PAGE, 2);
    }
    map_pages(NULL, 1, 0);
    return unused;
}

static void racing(void)
{
    enum { THREADS = 4 };
    pthread_t threads[THREADS];
    interrupt_every(1000, in_handler);
    for (int i = 0; i < THREADS; i++)
        threads[i] = start_thread(churn, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    interrupt_every(0, SIG_IGN);
    printf("churn %zu\nin_handler %zu\n", THREADS * PAGE, (size_t)handled * PAGE);
}

/* Adjacent mappings merge in the kernel, so its limit on their number is never near. */
FRAME static void very_many(void)
{
    enum { COUNT = 30000 };
    char *start = map_pages(NULL, COUNT, MAP_NORESERVE);
    for (size_t i = 0; i < COUNT; i++)
        map_pages(start + i * PAGE, 1, MAP_FIXED | MAP_NORESERVE);
    EXPECT(COUNT * PAGE);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    if (strcmp(argv[1], "ranges") == 0) {
        whole();
        in_parts();
        on_top(underneath());
        moving(before_move());
        failing();
    }
    if (strcmp(argv[1], "dontunmap") == 0)
        moving_contents(left_in_place());
    if (strcmp(argv[1], "unseen") == 0)
        unmapped_unseen();
    if (strcmp(argv[1], "racing") == 0)
        racing();
    if (strcmp(argv[1], "many") == 0)
        very_many();
    return 0;
}
