/* A library with thread-local data: dynamic, or static with -ftls-model=initial-exec. */
__thread char thread_data[64] = {1};

long touch(long index)
{
    return ++thread_data[index];
}
