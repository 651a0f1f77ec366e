#include "unwind/cfi/cfi_reader.h"

enum { LONGEST_LEB_BITS = 70 };

void cfi_skip(struct cfi_reader *reader, uint64_t size)
{
    if (reader->failed || size > reader->end - reader->next)
        reader->failed = true;
    else
        reader->next += size;
}

uint64_t cfi_unsigned(struct cfi_reader *reader, size_t width)
{
    uintptr_t address = reader->next;
    cfi_skip(reader, width);
    if (reader->failed)
        return 0;
    if (range_holds(reader->memory->trusted, address, sizeof(uint64_t)))
        return load_trusted_word(address) & (UINT64_MAX >> (64 - 8 * width));
    uint64_t value = 0;
    reader->failed = !memory_read(reader->memory, address, &value, width);
    return reader->failed ? 0 : value;
}

static int64_t extend_sign(uint64_t value, size_t bits)
{
    uint64_t sign = UINT64_C(1) << (bits - 1);
    return (int64_t)((value ^ sign) - sign);
}

int64_t cfi_signed(struct cfi_reader *reader, size_t width)
{
    return extend_sign(cfi_unsigned(reader, width), 8 * width);
}

static uint64_t read_leb(struct cfi_reader *reader, size_t *bits)
{
    uint64_t value = 0;
    uint8_t byte;
    *bits = 0;
    do {
        byte = cfi_byte(reader);
        value |= (uint64_t)(byte & 0x7f) << *bits;
        *bits += 7;
    } while ((byte & 0x80) && *bits < LONGEST_LEB_BITS);
    if (byte & 0x80)
        reader->failed = true;
    return value;
}

uint64_t cfi_uleb(struct cfi_reader *reader)
{
    size_t bits;
    return read_leb(reader, &bits);
}

int64_t cfi_sleb(struct cfi_reader *reader)
{
    size_t bits;
    uint64_t value = read_leb(reader, &bits);
    return extend_sign(value, min_u64(bits, 64));
}

static uint64_t read_format(struct cfi_reader *reader, uint8_t format)
{
    switch (format) {
    case POINTER_WORD:
    case POINTER_U64:
    case POINTER_S64:
        return cfi_unsigned(reader, 8);
    case POINTER_U32:
        return cfi_unsigned(reader, 4);
    case POINTER_U16:
        return cfi_unsigned(reader, 2);
    case POINTER_S32:
        return (uint64_t)cfi_signed(reader, 4);
    case POINTER_S16:
        return (uint64_t)cfi_signed(reader, 2);
    case POINTER_ULEB:
        return cfi_uleb(reader);
    case POINTER_SLEB:
        return (uint64_t)cfi_sleb(reader);
    default:
        reader->failed = true;
        return 0;
    }
}

uintptr_t cfi_pointer(struct cfi_reader *reader, uint8_t encoding)
{
    uintptr_t here = reader->next;
    uint64_t value = read_format(reader, encoding & POINTER_FORMAT_MASK);
    int base = encoding & ~POINTER_FORMAT_MASK;
    if (base == POINTER_FROM_HERE)
        return here + value;
    if (base != 0)
        reader->failed = true;
    return value;
}
