// The part of DWARF call frame information that compilers use for ordinary functions.
// The tables are the loaded program's own, which C++ exceptions trust too.
#include "unwind_tables.h"

#include <string.h>

#ifdef __x86_64__
enum { FRAME_POINTER = 6, STACK_POINTER = 7, RETURN_ADDRESS = 16 };
#else
enum { FRAME_POINTER = 29, STACK_POINTER = 31, RETURN_ADDRESS = 30 };
#endif

enum { RELATIVE_INT32 = 0x1b, INDEX_INT32 = 0x3b, UINT32 = 0x03 }; // the encodings that linkers choose

enum operation {
    NOP, ADVANCE_1 = 2, ADVANCE_2, ADVANCE_4, OFFSET_EXTENDED, RESTORE_EXTENDED, UNDEFINED, SAME_VALUE, REGISTER, REMEMBER_STATE,
    RESTORE_STATE, DEFINE_FRAME, DEFINE_FRAME_REGISTER, DEFINE_FRAME_OFFSET, DEFINE_FRAME_EXPRESSION, EXPRESSION, OFFSET_SIGNED,
    NEGATE_RETURN_STATE = 0x2d, ARGUMENTS_SIZE, ADVANCE = 0x40, OFFSET = 0x80, RESTORE = 0xc0,
};

static uint32_t take(const uint8_t **at, size_t size) {
    uint32_t value = 0;
    memcpy(&value, *at, size);
    *at += size;
    return value;
}

static int64_t take_leb(const uint8_t **at, bool is_signed) {
    uint64_t value = 0;
    unsigned shift = 0;
    uint8_t byte;
    do {
        byte = *(*at)++;
        value |= (uint64_t)(byte & 0x7f) << (shift & 63);
        shift += 7;
    } while (byte & 0x80);
    return is_signed && byte & 0x40 && shift < 64 ? value | ~(uint64_t)0 << shift : value;
}

struct state {
    int64_t frame_register, frame_offset;
    int64_t frame_pointer, return_address; // where they are saved; 0 if they are not, and UNKNOWN if we cannot follow
};
enum { UNKNOWN = 1, REALIGNED = -2, LOAD = 0x06, PLUS_REGISTER = 0x70 };

struct machine {
    int64_t code_unit, data_unit;
    uintptr_t location;
    struct state now, initial, remembered[4];
    unsigned depth;
};

static void save(struct state *state, int64_t number, int64_t where) {
    if (number == FRAME_POINTER)
        state->frame_pointer = where;
    if (number == RETURN_ADDRESS)
        state->return_address = where;
}

// Runs instructions until the address is passed. Returns false at one that it does not know.
static bool run(struct machine *m, const uint8_t *at, const uint8_t *end, uintptr_t address) {
    while (at < end && m->location <= address) {
        uint8_t byte = *at++, operation = byte & 0xc0 ? byte & 0xc0 : byte;
        bool names_register = (operation >= OFFSET_EXTENDED && operation <= REGISTER) || operation == EXPRESSION || operation == OFFSET_SIGNED;
        int64_t operand = names_register ? take_leb(&at, false) : byte & 0x3f;
        switch (operation) {
        case ADVANCE_1 ... ADVANCE_4:
            operand = take(&at, 1 << (operation - ADVANCE_1));
            // fall through
        case ADVANCE:
            m->location += operand * m->code_unit;
            break;
        case OFFSET:
        case OFFSET_EXTENDED:
        case OFFSET_SIGNED:
            save(&m->now, operand, take_leb(&at, operation == OFFSET_SIGNED) * m->data_unit);
            break;
        case RESTORE:
        case RESTORE_EXTENDED:
            save(&m->now, operand, operand == FRAME_POINTER ? m->initial.frame_pointer : m->initial.return_address);
            break;
        case SAME_VALUE:
            save(&m->now, operand, 0);
            break;
        case REGISTER:
        case EXPRESSION: {
            int64_t size = take_leb(&at, false);
            at += operation == EXPRESSION ? size : 0;
        }
            // fall through
        case UNDEFINED:
            save(&m->now, operand, UNKNOWN);
            break;
        case REMEMBER_STATE:
            m->remembered[m->depth++ % 4] = m->now;
            break;
        case RESTORE_STATE:
            m->now = m->remembered[--m->depth % 4];
            break;
        case DEFINE_FRAME:
            m->now.frame_register = take_leb(&at, false);
            // fall through
        case DEFINE_FRAME_OFFSET:
            m->now.frame_offset = take_leb(&at, false);
            break;
        case DEFINE_FRAME_REGISTER:
            m->now.frame_register = take_leb(&at, false);
            break;
        case DEFINE_FRAME_EXPRESSION: {
            // A function that realigns its stack keeps its frame's address below its frame pointer.
            int64_t size = take_leb(&at, false);
            const uint8_t *expression = at + 1;
            m->now.frame_offset = -take_leb(&expression, true);
            m->now.frame_register = *at == PLUS_REGISTER + FRAME_POINTER && *expression == LOAD && expression + 1 == at + size ? REALIGNED : -1;
            at += size;
            break;
        }
        case ARGUMENTS_SIZE:
            take_leb(&at, false);
            break;
        case NOP:
        case NEGATE_RETURN_STATE:
            break;
        default:
            return false;
        }
    }
    return true;
}

static const uint8_t *find_entry(const uint8_t *index, uintptr_t address) {
    if (index[0] != 1 || index[1] != RELATIVE_INT32 || index[2] != UINT32 || index[3] != INDEX_INT32)
        return NULL;
    const struct {
        int32_t start, entry;
    } *rows = (const void *)(index + 12);
    uint32_t low = 0, high = *(const uint32_t *)(index + 8);
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if ((uintptr_t)index + rows[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? index + rows[low - 1].entry : NULL;
}

// Reads the part that entries share, and runs its instructions.
static bool start_machine(struct machine *m, const uint8_t *at) {
    uint32_t size = take(&at, 4);
    const uint8_t *end = at + size;
    const char *features = (const char *)at + 5; // past its id and version
    at = (const uint8_t *)features + strlen(features) + 1;
    m->code_unit = take_leb(&at, false);
    m->data_unit = take_leb(&at, true);
    // "zR" and "zPLR" end in the encoding of addresses. "zRS" is a signal's frame, where we stop.
    if (take_leb(&at, false) != RETURN_ADDRESS || features[0] != 'z' || features[strlen(features) - 1] != 'R')
        return false;
    int64_t extra = take_leb(&at, false);
    at += extra;
    bool known = at[-1] == RELATIVE_INT32 && run(m, at, end, UINTPTR_MAX);
    m->initial = m->now;
    return known;
}

struct wg_unwind_rule wg_unwind_rule_at(const uint8_t *index, uintptr_t address) {
    const struct wg_unwind_rule none = {0};
    const uint8_t *at = find_entry(index, address);
    uint32_t size = at ? take(&at, 4) : UINT32_MAX;
    if (size == UINT32_MAX)
        return none;
    const uint8_t *body = at, *end = at + size;
    struct machine m = {0};
    if (!start_machine(&m, body - take(&at, 4)))
        return none;
    m.location = (uintptr_t)at;
    m.location += (int32_t)take(&at, 4);
    if (address - m.location >= take(&at, 4))
        return none;
    int64_t extra = take_leb(&at, false);
    if (!run(&m, at + extra, end, address))
        return none;

    struct state s = m.now;
#ifdef __x86_64__
    bool usual = s.return_address == -8;
    if (usual && s.frame_register == REALIGNED)
        return (struct wg_unwind_rule){.usable = true, .realigned = true, .frame_size = s.frame_offset};
#else
    bool usual = s.frame_pointer && s.return_address == s.frame_pointer + 8;
#endif
    usual = usual && s.frame_pointer <= 0 && (s.frame_register == FRAME_POINTER || s.frame_register == STACK_POINTER);
    return (struct wg_unwind_rule){usual, s.frame_register == FRAME_POINTER, false, s.frame_offset, -s.frame_pointer};
}
