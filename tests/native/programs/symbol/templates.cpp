/* Library templates inlined many levels deep, and inlined functions in every kind of scope. */
#include <algorithm>
#include <map>
#include <vector>

#define INLINED __attribute__((always_inline))

static volatile int sink;

namespace shop
{
namespace
{
struct Basket {
    INLINED void add(int value) const
    {
        sink = value;
    }
};
} // namespace

template <typename T> struct Till {
    INLINED void ring(T value);
};

template <typename T> inline void Till<T>::ring(T value)
{
    Basket().add(value);
}

static inline INLINED void pay(int value)
{
    Till<int>().ring(value);
}

__attribute__((noinline)) void visit(int value)
{
    pay(value);
}

__attribute__((noinline)) void browse(int value)
{
    auto look = [](int item) INLINED { sink = item; };
    look(value);
}
} // namespace shop

int main(int argc, char **)
{
    std::map<int, std::vector<int>> groups;
    for (int i = 0; i < 100; i++)
        groups[i % argc].push_back(i * sink);
    for (auto &group : groups)
        std::sort(group.second.begin(), group.second.end(), [](int a, int b) { return a > b; });
    shop::visit(argc);
    shop::browse(argc);
    return 0;
}
