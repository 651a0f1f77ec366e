/* Throws through its own frames, and out of a hooked operator new. */
#include <map>
#include <new>
#include <stdexcept>
#include <string>

#include "fixture.h"

template <typename Value> static FRAME void descend(int levels)
{
    std::map<int, Value> table;
    table[levels] = Value(100, 'x');
    if (levels == 0)
        throw std::runtime_error(table[levels]);
    descend<Value>(levels - 1);
}

extern "C" FRAME void plugin_work(void)
{
    bool was_caught = false;
    try {
        descend<std::string>(6);
    } catch (const std::runtime_error &) {
        was_caught = true;
    }
    REQUIRE(was_caught);
    if (!getenv("CHAOS_NEW_CAN_THROW"))
        return;
    try {
        keep(::operator new(size_t(1) << 62));
        abort();
    } catch (const std::bad_alloc &) {
    }
}
