/* Keeps the code that hooks and signal handlers can reach. The hooks on the loader and on _exit
 * are left out: they do the work of a control call, with precautions of their own. */
SECTIONS {
    .text.roots : {
        KEEP(*(hookprof_*_hooks))
        KEEP(*(EXCLUDE_FILE(*/hook/loader.o *loader_stubs.o) .text.hook_*_[0-9]))
        KEEP(*(.text.*_in_handler))
    }
} INSERT BEFORE .text;
