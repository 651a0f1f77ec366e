/* Loads an ELF file's segments as data, and publishes it as the only module. */
#ifndef UNWIND_MAPPED_FILE_H
#define UNWIND_MAPPED_FILE_H

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fixture.h"
#include "unwind/code_map.h"
#include "unwind/walk.h"

static inline struct code_module publish_file(const char *path, bool permanent)
{
    enum { PAGE = 4096 };
    static Elf64_Phdr headers[32];
    Elf64_Ehdr file;
    int fd = open(path, O_RDONLY);
    REQUIRE(fd >= 0 && read(fd, &file, sizeof file) == sizeof file);
    REQUIRE(pread(fd, headers, sizeof headers, (off_t)file.e_phoff) == sizeof headers);
    size_t size = 0;
    for (int i = 0; i < file.e_phnum; i++)
        size = max_u64(size, headers[i].p_vaddr + headers[i].p_memsz);
    char *image = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(image != MAP_FAILED);
    for (const Elf64_Phdr *header = headers; header < headers + file.e_phnum; header++) {
        size_t skipped = header->p_vaddr % PAGE;
        if (header->p_type == PT_LOAD)
            REQUIRE(mmap(image + header->p_vaddr - skipped, header->p_filesz + skipped, PROT_READ,
                         MAP_PRIVATE | MAP_FIXED, fd,
                         (off_t)(header->p_offset - skipped)) != MAP_FAILED);
    }
    close(fd);
    struct code_module module = {
        .start = (uintptr_t)image,
        .end = (uintptr_t)image + size,
        .bias = (uintptr_t)image,
        .program_headers = headers,
        .program_header_count = file.e_phnum,
        .id = 1,
        .is_permanent = permanent,
    };
    REQUIRE(walk_init() == 0 && code_map_publish(&module, 1) == 0);
    return module;
}

#endif
