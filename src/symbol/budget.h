/* A limit on work, for loops whose length a hostile file could multiply. Safe anywhere. */
#ifndef SYMBOL_BUDGET_H
#define SYMBOL_BUDGET_H

#include "base/compiler.h"

struct budget {
    uint64_t left;
};

/* Once it has returned false, it does so for every cost but zero. */
static inline bool budget_spend(struct budget *budget, uint64_t cost)
{
    bool affordable = cost <= budget->left;
    budget->left = affordable ? budget->left - cost : 0;
    return affordable;
}

#endif
