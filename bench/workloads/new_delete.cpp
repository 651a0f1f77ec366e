// Nothing but new and delete, which reach malloc and free through libstdc++.
//
// usage: new_delete PAIRS
// Replaces random members of a 4096-block live set. Prints the CPU nanoseconds per pair.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ctime>

struct Node {
    uint64_t words[6];
};

enum { LIVE = 4096 };
static Node *nodes[LIVE];
static char *arrays[LIVE];

int main(int argc, char **argv)
{
    long pairs = argc == 2 ? strtol(argv[1], nullptr, 10) : 0;
    if (pairs < 1) {
        fputs("usage: new_delete PAIRS\n", stderr);
        return 2;
    }
    uint64_t state = 1;
    clock_t start = clock();
    for (long done = 0; done < pairs; done += 2) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        uint64_t random = state >> 33;
        delete nodes[random % LIVE];
        nodes[random % LIVE] = new Node{{random}};
        delete[] arrays[random % LIVE];
        arrays[random % LIVE] = new char[16 + (random >> 12) % 497];
        *static_cast<volatile char *>(arrays[random % LIVE]) = 1;
    }
    double time_ns = static_cast<double>(clock() - start) * 1e9 / CLOCKS_PER_SEC;
    printf("%.2f\n", time_ns / static_cast<double>(pairs));
    return 0;
}
