#include "runtime/hotspot/code.h"

#include <string.h>

enum { FREE_SEGMENT = 0xff };

static struct address_range committed(uintptr_t space)
{
    return (struct address_range){load_trusted_word(space + hotspot.space_low),
                                  load_trusted_word(space + hotspot.space_high)};
}

static bool is_in_interpreter(uintptr_t address)
{
    uintptr_t queue = load_trusted_word(hotspot.interpreter);
    return queue && address - load_trusted_word(queue + hotspot.queue_buffer) <
                        (uint32_t)load_trusted_int(queue + hotspot.queue_limit);
}

/* Each segment's byte says how far back to look for the start of its block. Returns 0 if free. */
static uintptr_t find_block(uintptr_t heap, struct address_range memory, uintptr_t address)
{
    struct address_range map = committed(heap + hotspot.heap_segment_map);
    int32_t shift = load_trusted_int(heap + hotspot.heap_segment_shift);
    uintptr_t segment = (address - memory.start) >> shift;
    while (segment < map.end - map.start) {
        uint8_t distance = *(const volatile uint8_t *)(map.start + segment);
        if (distance == FREE_SEGMENT)
            break;
        if (distance == 0)
            return memory.start + (segment << shift);
        segment -= distance;
    }
    return 0;
}

static bool is_compiled_method(const struct java_code *code)
{
    static const char native[] = "native nmethod";
    static const char java[] = "nmethod";
    uintptr_t name = blob_word(code, hotspot.blob_name);
    return code->size >= hotspot.nmethod_size && range_holds(hotspot.image, name, sizeof native) &&
           (memcmp((const char *)name, java, sizeof java) == 0 ||
            memcmp((const char *)name, native, sizeof native) == 0);
}

static struct java_code find_in_heap(uintptr_t heap, struct address_range memory, uintptr_t address)
{
    const struct java_code none = {.kind = CODE_NONE};
    uintptr_t block = find_block(heap, memory, address);
    struct java_code code = {.blob = block + hotspot.block_size, .heap = memory};
    if (!block || !*(const volatile uint8_t *)(block + hotspot.block_is_used) ||
        !range_holds(memory, code.blob, hotspot.nmethod_size))
        return none;
    code.size = blob_offset(&code, hotspot.blob_size);
    if (address - code.blob >= code.size || !range_holds(memory, code.blob, code.size))
        return none;
    code.kind = is_compiled_method(&code) ? CODE_COMPILED : CODE_STUB;
    return code;
}

struct java_code hotspot_code_at(uintptr_t address)
{
    if (address < load_trusted_word(hotspot.code_low) ||
        address >= load_trusted_word(hotspot.code_high))
        return (struct java_code){.kind = CODE_NONE};
    if (is_in_interpreter(address))
        return (struct java_code){.kind = CODE_INTERPRETER};
    uintptr_t heaps = load_trusted_word(hotspot.code_heaps);
    int32_t count = heaps ? load_trusted_int(heaps + hotspot.array_length) : 0;
    for (int32_t i = 0; i < count; i++) {
        uintptr_t heap = ((const uintptr_t *)load_trusted_word(heaps + hotspot.array_data))[i];
        struct address_range memory = committed(heap + hotspot.heap_memory);
        if (range_holds(memory, address, 1))
            return find_in_heap(heap, memory, address);
    }
    return (struct java_code){.kind = CODE_NONE};
}
