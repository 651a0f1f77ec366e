/* Keeps its state in vector and general registers, the flags, the red zone and the rounding mode,
 * and gets another sum if any of them is disturbed. */
#include <fenv.h>

#include "target.h"

#ifndef VECTOR_BYTES
#define VECTOR_BYTES 16
#endif
typedef uint32_t lanes __attribute__((vector_size(VECTOR_BYTES)));

enum { VECTORS = 28, WORDS = 10, ROUNDS = 20000, NUMBERS = 1024 };

#define UNROLLED _Pragma("GCC unroll 32")

FRAME static uint64_t mix_registers(uint32_t seed)
{
    lanes vectors[VECTORS];
    uint64_t words[WORDS];
    double real = seed;
    UNROLLED for (uint32_t i = 0; i < VECTORS; i++) vectors[i] = (lanes){0} + seed * (i + 1);
    UNROLLED for (uint32_t i = 0; i < WORDS; i++) words[i] = seed + i;
    for (uint32_t round = 0; round < ROUNDS; round++) {
        UNROLLED for (int i = 0; i < VECTORS; i++) vectors[i] += vectors[(i + 1) % VECTORS] >> 3;
        UNROLLED for (int i = 0; i < WORDS; i++) words[i] += words[(i + 1) % WORDS] ^ round;
        real = real / 3 + (double)(words[0] % 1000);
    }
    UNROLLED for (int i = 1; i < VECTORS; i++) vectors[0] ^= vectors[i];
    uint64_t sum;
    memcpy(&sum, &real, sizeof sum);
    UNROLLED for (int i = 0; i < WORDS; i++) sum ^= words[i];
    UNROLLED for (size_t i = 0; i < sizeof(lanes) / sizeof seed; i++) sum =
        sum * 31 + vectors[0][i];
    return sum;
}

/* A leaf this small keeps its array below the stack pointer. */
FRAME static uint64_t mix_red_zone(uint32_t seed)
{
    volatile uint64_t words[12];
    for (uint32_t i = 0; i < 12; i++)
        words[i] = seed + i;
    for (uint32_t round = 0; round < ROUNDS; round++)
        words[round % 12] += words[(round + 5) % 12] * 3;
    return words[0];
}

/* For the compiler to vectorise, with scalable registers where it may. */
FRAME static uint64_t mix_array(const uint32_t *numbers, size_t count)
{
    uint32_t sum = 0;
    for (uint32_t round = 0; round < ROUNDS / 100; round++) {
        for (size_t i = 0; i < count; i++)
            sum += numbers[i] ^ round;
    }
    return sum;
}

static uint64_t checksum(const uint32_t *numbers)
{
    return mix_registers(numbers[1]) + mix_red_zone(numbers[2]) + mix_array(numbers, NUMBERS);
}

int main(void)
{
    static uint32_t numbers[NUMBERS];
    for (uint32_t i = 0; i < NUMBERS; i++)
        numbers[i] = i * 2654435761U;
    fesetround(FE_UPWARD);
    uint64_t expected = checksum(numbers);
    begin();
    while (!is_ending) {
        REQUIRE(checksum(numbers) == expected);
        REQUIRE(errno == ERRNO_MARK && fegetround() == FE_UPWARD);
        allocate_one();
    }
    return finish();
}
