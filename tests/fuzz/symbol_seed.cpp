/* A few kilobytes of DWARF: scopes, nested inlined calls, a cold part, an import and an IFUNC. */
extern "C" void report(int value) __attribute__((cold));

static volatile int sink;

namespace shop
{
namespace
{
struct Basket {
    void add(int value) const
    {
        sink = value;
    }
};
} // namespace

template <typename T> struct Till {
    void ring(T value)
    {
        Basket().add(value);
        if (sink < 0)
            report(value);
    }
};

void visit(int count)
{
    auto pay = [](int value) { Till<int>().ring(value); };
    for (int i = 0; i < count; i++)
        pay(i);
}
} // namespace shop

extern "C" void *choose()
{
    return reinterpret_cast<void *>(shop::visit);
}

void chosen(int count) __attribute__((ifunc("choose")));

void enter(int count)
{
    chosen(count);
    shop::Till<long>().ring(count);
}

asm(".text\nunsized: nop; nop; nop; nop; nop; nop; nop; nop; nop; nop; nop; nop; nop; ret");
