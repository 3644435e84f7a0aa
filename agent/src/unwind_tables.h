#pragma once

#include <stdbool.h>
#include <stdint.h>

// How to get from a frame to its caller's. The return address is just below the frame's end on
// x86-64, and just above the saved frame pointer on arm64.
struct wg_unwind_rule {
    bool usable;
    bool from_frame_pointer;     // the frame's end is that far from the frame pointer, not from the stack pointer
    bool realigned;              // its end is kept frame_size below the frame pointer, which points at its caller's
    int64_t frame_size;
    int64_t frame_pointer_depth; // how far below its end the caller's frame pointer is saved, or 0
};

// Interprets the entry for an address in an object's .eh_frame, given its .eh_frame_hdr.
__attribute__((visibility("hidden"))) struct wg_unwind_rule wg_unwind_rule_at(const uint8_t *index, uintptr_t address);
