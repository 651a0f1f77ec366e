/* The input is the instructions of one unwind table entry, or a whole .eh_frame_hdr with the
 * .eh_frame behind it. It is also the machine code that is being described, and the stack. It ends
 * at a guard page, and is trusted just as a permanent module is. */
#include <assert.h>
#include <elf.h>
#include <string.h>
#include <sys/mman.h>

#include "base/hash.h"
#include "unwind/walker.h"

enum { PAGE = 4096, ROOM = 2 * PAGE, PLACES = 4, FRAMES = 32, SLOW_ODDS = 256 };

enum layout { ONLY_INSTRUCTIONS, WHOLE_INDEX, WITHOUT_INDEX, LAYOUTS };

struct valid_tables {
    uint8_t index_encodings[4];
    int32_t section, count, first_code, first_entry;
    uint32_t common_length, common_id;
    uint8_t common[12];
    uint32_t entry_length, to_common;
    int32_t code_start, code_size;
    uint8_t augmentation_size, nops[3];
};

static uint8_t *room;
static struct deriver deriver;

int LLVMFuzzerInitialize(int *argc, char ***argv) // NOLINT(readability-non-const-parameter)
{
    (void)argc;
    (void)argv;
    uint8_t *guarded = mmap(NULL, ROOM + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    room = guarded + PAGE;
    bool is_ready = mprotect(room, ROOM, PROT_READ | PROT_WRITE) == 0 && walk_init() == 0;
    assert(is_ready);
    return 0;
}

/* Tables for all the code from their own start on, but for their last `size` bytes. */
static struct valid_tables tables_before(size_t size)
{
#define AT(field) ((int32_t)offsetof(struct valid_tables, field))
    return (struct valid_tables){
        .index_encodings = {1, 0x1b, 0x03, 0x3b},
        .section = AT(common_length) - AT(section),
        .count = 1,
        .first_entry = AT(entry_length),
        .common_length = AT(entry_length) - AT(common_id),
        .common = {1, 'z', 'R', 0, 1, 0x78, CPU_RETURN, 1, 0x1b, 0x0c, CPU_SP, 16},
        .entry_length = (uint32_t)(sizeof(struct valid_tables) - AT(to_common) + size),
        .to_common = AT(to_common) - AT(common_length),
        .code_start = -AT(code_start),
        .code_size = ROOM,
    };
#undef AT
}

static void publish(const uint8_t *image, size_t size, enum layout layout, bool is_permanent)
{
    static Elf64_Phdr headers[2];
    headers[0] = (Elf64_Phdr){.p_type = PT_LOAD, .p_flags = PF_R | PF_X, .p_memsz = size};
    headers[1] = (Elf64_Phdr){.p_type = PT_GNU_EH_FRAME, .p_memsz = size};
    struct code_module module = {.start = (uintptr_t)image,
                                 .end = (uintptr_t)image + size,
                                 .bias = (uintptr_t)image,
                                 .program_headers = headers,
                                 .program_header_count = layout == WITHOUT_INDEX ? 1 : 2,
                                 .id = 1,
                                 .is_permanent = is_permanent};
    int error = code_map_publish(&module, 1);
    assert(error == 0);
}

/* The fastest loop reads a rule's slots unchecked once it knows that the frame is on the stack. */
static void check_rule(uintptr_t pc)
{
    struct rule rule;
    derive_rule(&deriver, pc, false, &rule);
    if (rule.kind > RULE_FROM_FP || (rule.flags & RULE_INFERRED))
        return;
    int64_t last_slot = (int64_t)rule.cfa_offset - (int64_t)sizeof(uintptr_t);
    int64_t fp_slot = (int64_t)rule.return_offset + rule.fp_distance;
    assert(rule.return_offset >= 0 && rule.return_offset <= last_slot);
    assert(fp_slot >= 0 && fp_slot <= last_slot);
}

static void apply_row(uintptr_t pc, struct address_range image)
{
    static struct memory stack;
    struct registers callee = {.pc = pc, .known = ALL_REGISTERS, .interrupted = true};
    struct registers caller;
    for (unsigned number = 0; number < CPU_REGISTER_COUNT; number++)
        callee.value[number] = image.start + number;
    memory_open(&stack, image);
    if (step_by_row(&callee, &caller, &deriver.table, &deriver.memory, &stack) == STEP_DONE)
        assert(register_is_known(&caller, CPU_SP));
}

static void walk_from(uintptr_t pc, uintptr_t sp)
{
    static struct walk_scratch scratch;
    static ucontext_t context;
    frame_t frames[FRAMES];
    char *saved = (char *)&context;
    for (unsigned number = 0; number < CPU_REGISTER_COUNT; number++)
        *(uintptr_t *)(saved + cpu_context_offset(number)) = sp + number;
    *(uintptr_t *)(saved + cpu_context_offset(CPU_SP)) = sp;
    *(uintptr_t *)(saved + CPU_CONTEXT_PC_OFFSET) = pc;
    struct walk walk = {.scratch = &scratch, .frames = frames, .capacity = FRAMES};
    walk_from_signal(&walk, &context);
    assert(walk.count <= FRAMES && walk.end < WALK_END_COUNT);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2 || size > PAGE)
        return 0;
    /* What takes system calls or reads machine code is slow, and so is done for few inputs. */
    uint64_t lot = 0;
    for (size_t i = 0; i < size; i++)
        lot = hash_seed(lot + data[i]);
    enum layout layout = (enum layout)(*data++ % LAYOUTS);
    size--;
    uint8_t *image = memcpy(room + ROOM - size, data, size);
    if (layout == ONLY_INSTRUCTIONS) {
        struct valid_tables tables = tables_before(size);
        image = memcpy(image - sizeof tables, &tables, sizeof tables);
        size += sizeof tables;
    }
    publish(image, size, layout, lot % SLOW_ODDS != PLACES);
    for (size_t place = 0; place < PLACES; place++) {
        uintptr_t pc = (uintptr_t)image + (size - 1) * place / (PLACES - 1);
        if (derive_row(&deriver, pc)) {
            apply_row(pc, (struct address_range){(uintptr_t)image, (uintptr_t)image + size});
            check_rule(pc + 1);
        }
        if (lot % SLOW_ODDS == place)
            walk_from(pc, (uintptr_t)image);
    }
    memset(image, 0, size);
    return 0;
}
