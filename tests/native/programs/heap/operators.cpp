// Every operator new, and every operator delete.
#include <new>

#include "entry_points.h"

static const std::align_val_t wide{64};
using std::nothrow;

CASE(new, 211, operator delete(kept(operator new(211))))
CASE(sized, 223, operator delete(kept(operator new(223)), 223))
CASE(nothrow, 227, operator delete(kept(operator new(227, nothrow)), nothrow))
CASE(aligned, 229, operator delete(kept(operator new(229, wide)), wide))
CASE(aligned_sized, 233, operator delete(kept(operator new(233, wide)), 233, wide))
CASE(aligned_nothrow, 239, operator delete(kept(operator new(239, wide, nothrow)), wide, nothrow))

CASE(array, 241, operator delete[](kept(operator new[](241))))
CASE(array_sized, 251, operator delete[](kept(operator new[](251)), 251))
CASE(array_nothrow, 257, operator delete[](kept(operator new[](257, nothrow)), nothrow))
CASE(array_aligned, 263, operator delete[](kept(operator new[](263, wide)), wide))
CASE(array_aligned_sized, 269, operator delete[](kept(operator new[](269, wide)), 269, wide))
CASE(array_aligned_nothrow,
     271, operator delete[](kept(operator new[](271, wide, nothrow)), wide, nothrow))

int main()
{
    return 0;
}
