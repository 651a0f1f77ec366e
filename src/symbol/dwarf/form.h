/* The encodings of attribute values, from DWARF 2 to 5 with GNU's additions. Safe anywhere. */
#ifndef SYMBOL_DWARF_FORM_H
#define SYMBOL_DWARF_FORM_H

#include "base/cursor.h"

/* How to understand a value's number. */
enum dwarf_value_kind {
    VALUE_NONE,
    VALUE_CONSTANT,
    VALUE_ADDRESS,
    VALUE_ADDRESS_INDEX,
    VALUE_STRING_POINTER,
    VALUE_STRING_OFFSET,
    VALUE_STRING_INDEX,
    VALUE_LINE_STRING_OFFSET,
    VALUE_SHARED_STRING_OFFSET,
    VALUE_UNIT_REFERENCE,
    VALUE_FILE_REFERENCE,
    VALUE_SHARED_REFERENCE,
    VALUE_LIST_INDEX,
};

struct dwarf_value {
    uint64_t number;
    enum dwarf_value_kind kind;
};

/* What decides the size of a value, besides its form. Addresses always take 8 bytes. */
struct dwarf_encoding {
    uint16_t version;
    uint8_t offset_size;
};

enum { DW_FORM_implicit_const = 0x21 };
enum { FORM_SIZE_OF_OFFSET = -1, FORM_SIZE_VARIES = -2 };

/* A number of bytes, or one of the two above. */
int dwarf_form_size(uint64_t form);

/* An unknown form fails the cursor. An implicit constant reads as 0. */
struct dwarf_value dwarf_form_read(struct cursor *cursor, uint64_t form,
                                   struct dwarf_encoding encoding);

#endif
