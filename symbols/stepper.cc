#include "symbols/stepper.h"

#include <libunwind.h>

#include <string>

// Exported for libunwind's own ptrace and core-dump readers, but in no installed header.
extern "C" int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t*,
                                                  unw_proc_info_t*, int, void*);

namespace uctrace::symbols {
namespace {

// What the accessors serve during one step, and what they saw.
struct Access {
  ProcessImage& image;
  Registers registers;
  bool read_stack = false;
  std::string failure;  // The first thing that could not be had.

  int Fail(const std::string& why) {
    if (failure.empty()) failure = why;
    // Not UNW_ENOINFO, which would start the guessing.
    return -UNW_EINVAL;
  }
};

int FindProcedure(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t* procedure,
                  int need_unwind_info, void* argument) {
  Access& access = *static_cast<Access*>(argument);
  const Result<UnwindTable> table = access.image.TableFor(ip);
  if (!table) return access.Fail(table.error().message);
  unw_dyn_info_t info{};
  info.start_ip = ip;
  info.end_ip = ip + 1;
  info.format = UNW_INFO_FORMAT_REMOTE_TABLE;
  info.u.rti.segbase = table->header;
  info.u.rti.table_data = table->entries;
  info.u.rti.table_len = table->bytes / sizeof(unw_word_t);
  const int status =
      UNW_OBJ(dwarf_search_unwind_table)(space, ip, &info, procedure, need_unwind_info, argument);
  return status < 0 ? access.Fail("the last frame has no unwind information") : status;
}

int ReadMemory(unw_addr_space_t, unw_word_t address, unw_word_t* value, int write, void* argument) {
  Access& access = *static_cast<Access*>(argument);
  if (write) return -UNW_EINVAL;
  const auto out = std::as_writable_bytes(std::span(value, 1));
  if (access.image.ReadStatic(address, out)) return 0;
  access.read_stack = true;
  if (access.image.ReadCaptured(address, out)) return 0;
  return access.Fail("the rest of the stack was not captured");
}

int ReadRegister(unw_addr_space_t, unw_regnum_t number, unw_word_t* value, int write,
                 void* argument) {
  Access& access = *static_cast<Access*>(argument);
  if (write || number < 0 || number > machine::kPc) return -UNW_EBADREG;
  const std::optional<uint64_t>& known = access.registers[number];
  if (!known) return access.Fail("the next frame depends on a register that was not captured");
  *value = *known;
  return 0;
}

unw_addr_space_t NewAddressSpace() {
  unw_accessors_t accessors{};
  accessors.find_proc_info = FindProcedure;
  accessors.put_unwind_info = [](unw_addr_space_t, unw_proc_info_t*, void*) {};
  accessors.get_dyn_info_list_addr = [](unw_addr_space_t, unw_word_t*, void*) -> int {
    return -UNW_ENOINFO;
  };
  accessors.access_mem = ReadMemory;
  accessors.access_reg = ReadRegister;
  accessors.access_fpreg = [](unw_addr_space_t, unw_regnum_t, unw_fpreg_t*, int, void*) -> int {
    return -UNW_EBADREG;
  };
  return unw_create_addr_space(&accessors, 0);
}

}  // namespace

Stepper::Stepper(ProcessImage& image) : image_(image), space_(NewAddressSpace()) {}

Stepper::~Stepper() {
  if (space_) unw_destroy_addr_space(space_);
}

uint64_t Stepper::FunctionStart(uint64_t instruction) {
  Access access{image_};
  unw_proc_info_t procedure{};
  const bool found =
      space_ && unw_get_proc_info_by_ip(space_, instruction, &procedure, &access) >= 0;
  return found ? procedure.start_ip : 0;
}

Result<std::optional<Registers>> Stepper::Step(const Registers& frame, uint64_t instruction) {
  if (!space_) return Error{"libunwind could not start"};
  Access access{image_, frame};
  access.registers[machine::kPc] = instruction;
  unw_cursor_t cursor;
  int status = unw_init_remote(&cursor, space_, &access);
  if (status >= 0) status = unw_step(&cursor);
  if (status < 0) return Error{access.failure.empty() ? "the stack is damaged" : access.failure};
  // libunwind also reports the end at a return address of 0, but the true end has none to read.
  if (status == 0 && !access.read_stack) return std::optional<Registers>();

  Registers caller;
  for (int number = 0; number <= machine::kPc; ++number) {
    unw_word_t value = 0;
    const int name = number == machine::kPc ? UNW_REG_IP : number;
    if (unw_get_reg(&cursor, name, &value) == 0) caller[number] = value;
  }
  if (status == 0) caller[machine::kPc] = 0;
  return std::optional(caller);
}

}  // namespace uctrace::symbols
