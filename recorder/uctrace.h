/* Annotations for uctrace, in C99 and C++11. The manual is annotations.md.
 *
 * There is no library to link (before glibc 2.34, add -ldl). Where the agent is not loaded, every
 * function here does nothing. Define UCTRACE_NO_ANNOTATIONS to compile them away.
 *
 * Any thread may call them at any time, with or without MPI. Text is copied, so its buffer may be
 * used again. Names that end in an underscore are not part of the interface. */
#ifndef UCTRACE_H_INCLUDED_
#define UCTRACE_H_INCLUDED_

#include <stdarg.h>
#include <stddef.h>

/* Rises when functions are added. */
#define UCTRACE_API_VERSION 1

#if defined(__linux__) && defined(__GNUC__) && !defined(UCTRACE_NO_ANNOTATIONS)
#define UCTRACE_ENABLED_
#include <dlfcn.h>
#endif

#ifdef __GNUC__
#define UCTRACE_INLINE_ inline __attribute__((__always_inline__))
#define UCTRACE_FORMAT_ __attribute__((__format__(__printf__, 2, 3)))
#else
#define UCTRACE_INLINE_ inline
#define UCTRACE_FORMAT_
#endif

#ifdef __cplusplus
#define UCTRACE_NULL_ nullptr
extern "C" {
#else
#define UCTRACE_NULL_ NULL
#endif

/* ---- The interface ---- */

/* Whether the agent is loaded, for values that are costly to work out. */
static UCTRACE_INLINE_ int uctrace_present(void);

/* An event with a value. Of a label, the first 127 bytes count. */
static UCTRACE_INLINE_ void uctrace_point(const char* label, double value);

/* A region ends in the thread in which it began. Regions may nest, overlap and recurse. */
static UCTRACE_INLINE_ void uctrace_begin(const char* label);
static UCTRACE_INLINE_ void uctrace_end(const char* label);

/* Ends the region if this thread is in it, and else begins it. */
static UCTRACE_INLINE_ void uctrace_toggle(const char* label);

/* A named ring that keeps at least its newest `records` records; 0 asks for the default. It lasts
 * as long as the process, and asking for it again gives the same one. It is null without the agent
 * or without room, and may be written to all the same. */
typedef struct uctrace_object uctrace_object;

/* For lines of up to `length` bytes: at most 1024, or 0 for the default. */
static UCTRACE_INLINE_ uctrace_object* uctrace_text_object(const char* name, size_t records,
                                                           size_t length);
static UCTRACE_INLINE_ void uctrace_print(uctrace_object* object, const char* text);
static void uctrace_printf(uctrace_object* object, const char* format, ...) UCTRACE_FORMAT_;

/* For structs of `size` bytes, at most 1024. `fields` repeats the struct's members:
 * "int step; double residual; char phase[8]". */
static UCTRACE_INLINE_ uctrace_object* uctrace_typed_object(const char* name, size_t records,
                                                            size_t size, const char* fields);
static UCTRACE_INLINE_ void uctrace_record(uctrace_object* object, const void* record);

/* Asks for a `schedule` dump of this process, and returns at once. */
static UCTRACE_INLINE_ void uctrace_dump(void);

/* ---- What programs and the agent agree on. It only ever grows at its ends. ---- */

enum uctrace_mark_ { UCTRACE_POINT_, UCTRACE_BEGIN_, UCTRACE_END_, UCTRACE_TOGGLE_ };

/* The agent exports one as `uctrace_agent_1`. A text ends at a NUL or after its length. The call
 * site is the function's caller or, if that is the function `via`, the caller of that. */
struct uctrace_agent_ {
  size_t size; /* Of this struct. */
  /* After beginning a region it returns a number for `leave`, or 0. */
  unsigned (*mark)(int mark, const char* label, size_t length, double value, void (*via)(void));
  void (*leave)(unsigned region);
  /* `fields` is null for text. */
  uctrace_object* (*open)(const char* name, size_t name_length, size_t records, size_t size,
                          const char* fields, size_t fields_length);
  void (*print)(uctrace_object* object, const char* text, size_t length, void (*via)(void));
  void (*format)(uctrace_object* object, const void* site, const char* format, va_list arguments);
  void (*record)(uctrace_object* object, const void* record, void (*via)(void));
  void (*dump)(void);
};

/* ---- The implementation ---- */

#ifdef UCTRACE_ENABLED_

/* One for each executable or library: null at first, then the agent or its own address. A weak
 * reference to the agent would not do, since a linker may decide that it is null. */
extern const void* uctrace_found_ __attribute__((__visibility__("hidden")));
__attribute__((__weak__)) const void* uctrace_found_; /* NOLINT(misc-definitions-in-headers) */

/* It runs at loading, so that no annotation in a signal handler has to ask the loader. */
static __attribute__((__constructor__, __noinline__)) void uctrace_search_(void) {
  const void* agent;
  if (__atomic_load_n(&uctrace_found_, __ATOMIC_RELAXED)) return;
  agent = dlsym(UCTRACE_NULL_, "uctrace_agent_1"); /* NOLINT(bugprone-signal-handler) */
  if (!agent) {
    dlerror(); /* NOLINT(bugprone-signal-handler) */
    agent = &uctrace_found_;
  }
  __atomic_store_n(&uctrace_found_, agent, __ATOMIC_RELAXED);
}

static UCTRACE_INLINE_ const struct uctrace_agent_* uctrace_find_(void) {
  const void* found = __atomic_load_n(&uctrace_found_, __ATOMIC_RELAXED);
  if (found == &uctrace_found_) return UCTRACE_NULL_;
  if (!found) {
    uctrace_search_();
    found = __atomic_load_n(&uctrace_found_, __ATOMIC_RELAXED);
    if (found == &uctrace_found_) return UCTRACE_NULL_;
  }
#ifdef __cplusplus
  return static_cast<const uctrace_agent_*>(found);
#else
  return (const struct uctrace_agent_*)found;
#endif
}

/* Keeps the call before it from becoming a jump, which would lose its call site. */
static UCTRACE_INLINE_ void uctrace_stay_(void) { __asm__ __volatile__(""); }

static __attribute__((__noinline__, __unused__)) void uctrace_printf(uctrace_object* object,
                                                                     const char* format, ...) {
  const struct uctrace_agent_* agent = uctrace_find_();
  va_list arguments;
  if (!agent) return;
  va_start(arguments, format);
  agent->format(object, __builtin_return_address(0), format, arguments);
  va_end(arguments);
}
#define uctrace_printf(...) (uctrace_printf(__VA_ARGS__), uctrace_stay_())

#else

static UCTRACE_INLINE_ const struct uctrace_agent_* uctrace_find_(void) { return UCTRACE_NULL_; }
static UCTRACE_INLINE_ void uctrace_stay_(void) {}
static inline void uctrace_printf(uctrace_object* object, const char* format, ...) {
  (void)object;
  (void)format;
}

#endif

#define UCTRACE_WHOLE_ (~(sizeof(char) - 1))

static UCTRACE_INLINE_ unsigned uctrace_tell_(int mark, const char* label, double value) {
  const struct uctrace_agent_* agent = uctrace_find_();
  const unsigned region =
      agent ? agent->mark(mark, label, UCTRACE_WHOLE_, value, UCTRACE_NULL_) : 0;
  uctrace_stay_();
  return region;
}

static UCTRACE_INLINE_ int uctrace_present(void) { return uctrace_find_() != UCTRACE_NULL_; }

static UCTRACE_INLINE_ void uctrace_point(const char* label, double value) {
  uctrace_tell_(UCTRACE_POINT_, label, value);
}

static UCTRACE_INLINE_ void uctrace_begin(const char* label) {
  uctrace_tell_(UCTRACE_BEGIN_, label, 0);
}

static UCTRACE_INLINE_ void uctrace_end(const char* label) {
  uctrace_tell_(UCTRACE_END_, label, 0);
}

static UCTRACE_INLINE_ void uctrace_toggle(const char* label) {
  uctrace_tell_(UCTRACE_TOGGLE_, label, 0);
}

static UCTRACE_INLINE_ uctrace_object* uctrace_text_object(const char* name, size_t records,
                                                           size_t length) {
  const struct uctrace_agent_* agent = uctrace_find_();
  if (!agent) return UCTRACE_NULL_;
  return agent->open(name, UCTRACE_WHOLE_, records, length, UCTRACE_NULL_, 0);
}

static UCTRACE_INLINE_ void uctrace_print(uctrace_object* object, const char* text) {
  const struct uctrace_agent_* agent = uctrace_find_();
  if (agent) agent->print(object, text, UCTRACE_WHOLE_, UCTRACE_NULL_);
  uctrace_stay_();
}

static UCTRACE_INLINE_ uctrace_object* uctrace_typed_object(const char* name, size_t records,
                                                            size_t size, const char* fields) {
  const struct uctrace_agent_* agent = uctrace_find_();
  if (!agent) return UCTRACE_NULL_;
  return agent->open(name, UCTRACE_WHOLE_, records, size, fields ? fields : "", UCTRACE_WHOLE_);
}

static UCTRACE_INLINE_ void uctrace_record(uctrace_object* object, const void* record) {
  const struct uctrace_agent_* agent = uctrace_find_();
  if (agent) agent->record(object, record, UCTRACE_NULL_);
  uctrace_stay_();
}

static UCTRACE_INLINE_ void uctrace_dump(void) {
  const struct uctrace_agent_* agent = uctrace_find_();
  if (agent) agent->dump();
}

#ifdef __cplusplus
}

namespace uctrace {

/* A region that ends with its scope, also when an exception leaves that. */
class Region {
 public:
  UCTRACE_INLINE_ explicit Region(const char* label)
      : region_(uctrace_tell_(UCTRACE_BEGIN_, label, 0)) {}
  UCTRACE_INLINE_ ~Region() {
    const uctrace_agent_* agent = uctrace_find_();
    if (agent && region_ != 0) agent->leave(region_);
    uctrace_stay_();
  }
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;

 private:
  unsigned region_;
};

} /* namespace uctrace */
#endif

#endif
