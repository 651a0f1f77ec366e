/* A 32-bit x86 program without libc, which waits for a signal. */
void _start(void);

void _start(void)
{
    for (;;) {
        int number = 29; /* pause */
        __asm__ volatile("int $0x80" : "+a"(number));
    }
}
