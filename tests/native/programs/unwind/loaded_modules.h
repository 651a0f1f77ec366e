/* Publishes the loaded modules to the unwinder, for programs that use it without the agent. */
#ifndef UNWIND_LOADED_MODULES_H
#define UNWIND_LOADED_MODULES_H

#include <link.h>

#include "unwind/code_map.h"
#include "unwind/walk.h"

/* A module's id is its index here plus one. */
static struct code_module loaded_modules[64];
static size_t loaded_module_count;

static inline int add_loaded_module(struct dl_phdr_info *info, size_t size, void *permanent)
{
    (void)size;
    struct code_module module = {
        .start = UINTPTR_MAX,
        .bias = info->dlpi_addr,
        .program_headers = info->dlpi_phdr,
        .program_header_count = info->dlpi_phnum,
        .id = (module_id)(loaded_module_count + 1),
        .is_permanent = *(const bool *)permanent,
    };
    for (const Elf64_Phdr *header = info->dlpi_phdr; header < info->dlpi_phdr + info->dlpi_phnum;
         header++) {
        if (header->p_type == PT_LOAD) {
            module.start = min_u64(module.start, module.bias + header->p_vaddr);
            module.end = max_u64(module.end, module.bias + header->p_vaddr + header->p_memsz);
        }
    }
    loaded_modules[loaded_module_count++] = module;
    return loaded_module_count == COUNT_OF(loaded_modules);
}

static inline bool publish_loaded_modules(bool permanent)
{
    loaded_module_count = 0;
    dl_iterate_phdr(add_loaded_module, &permanent);
    return walk_init() == 0 && code_map_publish(loaded_modules, loaded_module_count) == 0;
}

/* The address in memory that a frame of a module or of generated code stands for. */
static inline uintptr_t loaded_address(frame_t frame)
{
    module_id id = frame_module(frame);
    return frame_address(frame) +
           (id != MODULE_NONE && id <= loaded_module_count ? loaded_modules[id - 1].bias : 0);
}

#endif
