/* 64-bit hashing, good enough that tables may treat equal hashes as equal keys: among a million
 * keys the chance of any collision is 3 in 100 million. Safe in hooks and signal handlers. */
#ifndef BASE_HASH_H
#define BASE_HASH_H

#include <string.h>

#include "base/compiler.h"

/* Both halves of the 128-bit product, folded together. */
static inline uint64_t hash_fold(uint64_t a, uint64_t b)
{
    __uint128_t product = (__uint128_t)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Adds one word to a running hash. Start from any constant. */
static inline uint64_t hash_word(uint64_t hash, uint64_t word)
{
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    const uint64_t root_of_two = 0x6a09e667f3bcc909;
    return hash_fold((hash + root_of_two) ^ word, golden_ratio);
}

/* Adds two words for the price of one. */
static inline uint64_t hash_two_words(uint64_t hash, uint64_t first, uint64_t second)
{
    const uint64_t root_of_two = 0x6a09e667f3bcc909;
    const uint64_t root_of_three = 0xbb67ae8584caa73b;
    return hash_fold(hash ^ (first + root_of_two), second ^ root_of_three);
}

/* Starts a hash from a small number, such as a kind or a length. */
static inline uint64_t hash_seed(uint64_t seed)
{
    return hash_word(0, seed);
}

static inline uint64_t hash_bytes(uint64_t hash, const void *data, size_t size)
{
    const uint8_t *next = data;
    hash = hash_word(hash_seed(hash), size);
    for (; size >= sizeof(uint64_t); size -= sizeof(uint64_t), next += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, next, sizeof word);
        hash = hash_word(hash, word);
    }
    uint64_t tail = 0;
    for (size_t i = 0; i < size; i++)
        tail |= (uint64_t)next[i] << (8 * i);
    return hash_word(hash, tail);
}

static inline uint64_t hash_string(uint64_t hash, const char *text)
{
    return hash_bytes(hash, text, strlen(text));
}

#endif
