/* Python as a library, in a program that has a copy relocation for the type of code objects. */
#include "fixture.h"

extern char PyCode_Type[];
int Py_BytesMain(int argc, char **argv);

int main(int argc, char **argv)
{
    keep(PyCode_Type);
    return Py_BytesMain(argc, argv);
}
