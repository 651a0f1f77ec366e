/* Exports just enough to be taken for a runtime of a version that nobody knows. */
#include "fixture.h"

#ifdef PYTHON_VERSION
const unsigned long Py_Version = PYTHON_VERSION;
#endif

#ifdef HOTSPOT
const void *gHotSpotVMStructs;
#define ENTRY JNI_CreateJavaVM
#else
#define ENTRY PyEval_EvalCode
#endif

FRAME void ENTRY(void)
{
    static void *volatile block;
    block = malloc(12345);
}

int main(void)
{
    ENTRY();
    return 0;
}
