// The calling thread's Python frames, read straight from the interpreter's structures.
//
// A launch usually runs without the GIL, so no function that needs it may be called. But a thread's own
// frames, and the code that they hold on to, stand still for as long as it is in here, until the
// interpreter shuts down and frees those of daemon threads.
#include "agent.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

// Where things are, in bytes. A field that a version lacks is 0.
struct python_layout {
    uint16_t minor_version;
    uint16_t thread_cframe, thread_frame;                         // in a thread's state
    uint16_t previous, code, instruction, owner, last_python_owner; // in a frame
    uint16_t name, file, first_line, lines, bytecode;             // in a code object
    uint16_t length, text_state, ascii_text, other_text, bytes;   // in a str or a bytes
};

#include "python_layouts.h"

enum { MAX_TEXT = 1024, MAX_LINES = 48 << 10 };

static const struct python_layout *layout;
static char *(*this_thread)(void);
static int (*is_finalizing)(void);
static void *code_type;

#define AT(type, object, offset) (*(type const *)((const char *)(object) + (offset)))

// An interpreter that is embedded in a library is not a global symbol.
static void *python_symbol(const char *name) {
    void *symbol = wg_dlsym(RTLD_DEFAULT, name);
    return symbol ? symbol : wg_loaded_symbol("libpython3", name);
}

static void find_python(void) {
    const char *(*get_version)(void) = python_symbol("Py_GetVersion");
    if (!get_version)
        return;
    const char *version = get_version();
    this_thread = python_symbol("PyGILState_GetThisThreadState");
    code_type = python_symbol("PyCode_Type");
    is_finalizing = python_symbol(atoi(version + 2) >= 13 ? "Py_IsFinalizing" : "_Py_IsFinalizing");
    // Objects have a longer header without the GIL, and before 3.13 with traced references.
    bool usual = !python_symbol("_Py_DecRefShared") && (atoi(version + 2) >= 13 || !python_symbol("_Py_ForgetReference"));
    for (size_t i = 0; usual && this_thread && is_finalizing && i < WG_COUNT(python_layouts); i++)
        if (strncmp(version, "3.", 2) == 0 && atoi(version + 2) == python_layouts[i].minor_version)
            layout = &python_layouts[i];
    if (!layout)
        wg_write_text(WG_RECORD_PROBLEM, WG_PROBLEM_UNKNOWN_PYTHON, version);
}

struct text {
    const char *characters;
    size_t size, width;
};

static struct text text_of(const char *string) {
    uint8_t state = AT(uint8_t, string, layout->text_state), width = state >> 2 & 7, compact = state & 1 << 5, ascii = state & 1 << 6;
    size_t size = compact ? AT(size_t, string, layout->length) * width : 0;
    return (struct text){string + (ascii ? layout->ascii_text : layout->other_text), size < MAX_TEXT ? size : MAX_TEXT, width};
}

static void send_code(uint64_t key, const char *code) {
    struct text name = text_of(AT(char *, code, layout->name)), file = text_of(AT(char *, code, layout->file));
    const char *lines = AT(char *, code, layout->lines);
    size_t lines_size = AT(size_t, lines, layout->length) < MAX_LINES ? AT(size_t, lines, layout->length) : MAX_LINES;
    struct wg_python_code *record = wg_begin(sizeof *record + name.size + file.size + lines_size);
    if (!record)
        return;
    *record = (struct wg_python_code){record->header, key, AT(uint32_t, code, layout->first_line), name.size, file.size, lines_size,
                                      name.width, file.width, layout->minor_version};
    char *rest = (char *)(record + 1);
    memcpy(rest, name.characters, name.size);
    memcpy(rest + name.size, file.characters, file.size);
    memcpy(rest + name.size + file.size, lines + layout->bytes, lines_size);
    wg_commit(record, WG_RECORD_PYTHON_CODE);
    wg_cache_put(key, wg_sent_context(), 1);
}

// Names tend to differ at their ends, so those bytes stand for the rest.
static uint64_t mix_end(uint64_t key, struct text text) {
    uint64_t end[2] = {0};
    if (text.size >= sizeof end)
        memcpy(end, text.characters + text.size - sizeof end, sizeof end);
    else
        memcpy(end, text.characters, text.size);
    return wg_mix(wg_mix(key ^ end[0] ^ text.size) ^ end[1]);
}

// Another code object may get the address of one that was freed, and its parts' too.
static uint64_t identify(const char *code) {
    const char *lines = AT(char *, code, layout->lines);
    uint64_t key = wg_mix((uintptr_t)code ^ (uint64_t)AT(uint32_t, code, layout->first_line) << 48);
    key = mix_end(key, text_of(AT(char *, code, layout->name)));
    key = mix_end(key, text_of(AT(char *, code, layout->file)));
    size_t size = AT(size_t, lines, layout->length);
    key = mix_end(key, (struct text){lines + layout->bytes, size, 1});
    key = mix_end(key, (struct text){lines + layout->bytes, size < 16 ? size : 16, 1});
    if (!wg_cache_get(key, wg_sent_context()))
        send_code(key, code);
    return key;
}

size_t wg_python_frames(struct wg_python_frame *frames, size_t limit) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_python);
    const char *holder = layout && !is_finalizing() ? this_thread() : NULL;
    if (holder && layout->thread_cframe)
        holder = AT(char *, holder, layout->thread_cframe);
    size_t count = 0;
    for (const char *frame = holder ? AT(char *, holder, layout->thread_frame) : NULL; frame && count < limit;
         frame = AT(char *, frame, layout->previous)) {
        // The interpreter keeps frames of its own between those of functions, and tags in a reference's low bits.
        if (layout->owner && AT(uint8_t, frame, layout->owner) > layout->last_python_owner)
            continue;
        const char *code = (const char *)(AT(uintptr_t, frame, layout->code) & ~(uintptr_t)7);
        if (!code || AT(void *, code, 8) != code_type || !AT(uint32_t, code, layout->first_line))
            continue;
        int64_t offset = layout->bytecode ? AT(char *, frame, layout->instruction) - (code + layout->bytecode) : 2 * AT(int32_t, frame, layout->instruction);
        frames[count++] = (struct wg_python_frame){identify(code), offset < 0 ? 0 : offset};
    }
    return count;
}
