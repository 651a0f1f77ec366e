#include "target.h"

int main(void)
{
    begin();
    return sleep_until_the_end();
}
