// The smallest leak there is.
#include "fixture.h"

FRAME int *foo()
{
    return new int;
}

FRAME int main()
{
    keep(foo());
    return 0;
}
