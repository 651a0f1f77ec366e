/* Functions as assembly leaves them: one shorter than its code, and one with no size at all. */
__asm__(".text\n"
        ".type short_function, %function\n"
        "short_function: .fill 16, 4, 0\n"
        ".size short_function, 16\n"
        ".type unsized_function, %function\n"
        "unsized_function: .fill 16, 4, 0\n"
        ".type next_function, %function\n"
        "next_function: .cfi_startproc\n"
        ".fill 16, 4, 0\n"
        ".cfi_endproc\n"
        ".size next_function, 64\n");

int main(void)
{
    return 0;
}
