/* HotSpot's interpreted frame on x86_64, in words from the frame pointer. Safe anywhere. */
#ifndef ARCH_CPU_HOTSPOT_H
#define ARCH_CPU_HOTSPOT_H

enum { CPU_JAVA_SENDER_SP_SLOT = -1, CPU_JAVA_METHOD_SLOT = -3, CPU_JAVA_BYTECODE_SLOT = -8 };

#endif
