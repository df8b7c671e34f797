#include "agent/layers/mpi/library.h"

#include <dlfcn.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <string_view>

#include "agent/runtime/allocate.h"
#include "agent/runtime/recording.h"
#include "agent/runtime/symbols.h"
#include "model/facts.h"

namespace uctrace::agent::mpi {

namespace {

struct PredefinedType {
  const char* name;
  const char* open_mpi;  // Follows "ompi_mpi_".
  uint32_t mpich;
  uint32_t standard;
};

// clang-format off
constexpr PredefinedType kTypes[] = {
    {"MPI_BYTE", "byte", 0x4c00010d, 0x247}, {"MPI_CHAR", "char", 0x4c000101, 0x243},
    {"MPI_INT", "int", 0x4c000405, 0x209}, {"MPI_UNSIGNED", "unsigned", 0x4c000406, 0x20d},
    {"MPI_LONG", "long", 0x4c000807, 0x20a},
    {"MPI_UNSIGNED_LONG", "unsigned_long", 0x4c000808, 0x20e},
    {"MPI_LONG_LONG", "long_long_int", 0x4c000809, 0x20b},
    {"MPI_INT32_T", "int32_t", 0x4c000439, 0x250}, {"MPI_INT64_T", "int64_t", 0x4c00083a, 0x258},
    {"MPI_UINT64_T", "uint64_t", 0x4c00083e, 0x259}, {"MPI_FLOAT", "float", 0x4c00040a, 0x210},
    {"MPI_DOUBLE", "double", 0x4c00080b, 0x214},
    {"MPI_C_DOUBLE_COMPLEX", "c_double_complex", 0x4c001041, 0x216},
    {"MPI_PACKED", "packed", 0x4c00010f, 0x207}, {"MPI_INTEGER", "integer", 0x4c00041b, 0x219},
    {"MPI_INTEGER4", "integer4", 0x4c000430, 0x2d1},
    {"MPI_INTEGER8", "integer8", 0x4c000831, 0x2d9}, {"MPI_REAL", "real", 0x4c00041c, 0x21a},
    {"MPI_REAL4", "real4", 0x4c000427, 0x2d2}, {"MPI_REAL8", "real8", 0x4c000829, 0x2da},
    {"MPI_DOUBLE_PRECISION", "dblprec", 0x4c00081f, 0x21c},
    {"MPI_COMPLEX", "cplex", 0x4c00081e, 0x21b}, {"MPI_COMPLEX8", "complex8", 0x4c000828, 0x2db},
    {"MPI_COMPLEX16", "complex16", 0x4c00102a, 0x2e3},
    {"MPI_DOUBLE_COMPLEX", "dblcplex", 0x4c001022, 0x21d},
    {"MPI_LOGICAL", "logical", 0x4c00041d, 0x218},
    {"MPI_CHARACTER", "character", 0x4c00011a, 0x21e},
    {"MPI_2INTEGER", "2integer", 0x4c000820, 0x232}, {"MPI_2REAL", "2real", 0x4c000821, 0x230},
    {"MPI_2DOUBLE_PRECISION", "2dblprec", 0x4c001023, 0x231}};
// clang-format on
std::array<Word, std::size(kTypes)> type_handles;

// Its handles are the addresses of its own variables.
bool TryOpenMpi(const void* inside) {
  bool complete = true;
  const auto variable = [&](const char* prefix, const char* name) {
    char symbol[64];
    snprintf(symbol, sizeof symbol, "%s%s", prefix, name);
    const auto address = reinterpret_cast<Word>(FindFrom(inside, symbol));
    complete = complete && address != 0;
    return address;
  };
  library.comm_world = variable("ompi_mpi_", "comm_world");
  if (!complete) return false;
  library.abi = MpiAbi::kOpenMpi;
  library.handle_mask = ~Word{0};
  library.status_size = 24;
  library.any_source = -1;
  library.proc_null = -2;
  library.error_in_status = 18;
  library.comm_self = variable("ompi_mpi_", "comm_self");
  library.comm_null = variable("ompi_mpi_", "comm_null");
  library.group_empty = variable("ompi_mpi_", "group_empty");
  library.datatype_null = variable("ompi_mpi_", "datatype_null");
  library.request_null = variable("ompi_", "request_null");
  constexpr std::array kNames = {"max", "min",  "sum",  "prod",   "land",   "band",    "lor",
                                 "bor", "lxor", "bxor", "minloc", "maxloc", "replace", "no_op"};
  std::ranges::transform(kNames, library.reductions.begin(),
                         [&](const char* name) { return variable("ompi_mpi_op_", name); });
  const bool usable = complete;  // A build without Fortran lacks some datatypes.
  std::ranges::transform(kTypes, type_handles.begin(),
                         [&](const auto& type) { return variable("ompi_mpi_", type.open_mpi); });
  return usable;
}

void UseMpich() {
  library.abi = MpiAbi::kMpich;
  library.handle_mask = 0xffffffff;
  library.status_size = 20;
  library.status_ignore = 1;
  library.any_source = -2;
  library.proc_null = -1;
  library.error_in_status = 17;
  library.comm_world = 0x44000000;
  library.comm_self = 0x44000001;
  library.comm_null = 0x04000000;
  library.group_empty = 0x48000000;
  library.datatype_null = 0x0c000000;
  library.request_null = 0x2c000000;
  library.first_complete_handle = library.complete_handles = 0x40000000;  // Its built-in objects.
  Word handle = 0x58000001;
  for (Word& reduction : library.reductions) reduction = handle++;
  std::ranges::transform(kTypes, type_handles.begin(), &PredefinedType::mpich);
}

// The values are those of MPI 5.0, chapter 20.
void UseStandard() {
  library.abi = MpiAbi::kStandard;
  library.handle_mask = ~Word{0};
  library.status_size = 32;
  library.any_source = -1;
  library.any_tag = -2;
  library.proc_null = -3;
  library.error_in_status = 19;
  library.comm_null = 0x100;
  library.comm_world = 0x101;
  library.comm_self = 0x102;
  library.group_empty = 0x109;
  library.request_null = 0x180;
  library.datatype_null = 0x200;
  library.reductions = {0x23, 0x22, 0x21, 0x24, 0x30, 0x28, 0x31,
                        0x29, 0x32, 0x2a, 0x38, 0x39, 0x3c, 0x3d};
  std::ranges::transform(kTypes, type_handles.begin(), &PredefinedType::standard);
}

// Drafts of the standard ABI had other constants, and lacked this function.
bool HasStandardAbi(const Extent& library_extent) {
  auto* get_version = Next<int(int*, int*)>("PMPI_Abi_get_version").Get();
  int major = 0;
  int minor = 0;
  return library_extent.Contains(FindNext("PMPI_Abi_get_fortran_booleans")) &&
         get_version != nullptr && get_version(&major, &minor) == 0 && major == 1;
}

// From version 6 on, libmpi holds only the bindings, and libopen_mpi does the work.
bool IsOpenMpi(const Extent& library_extent, const char* library_path) {
  const void* mark = FindNext("ompi_mpi_init");
  Dl_info file{};
  return library_extent.Contains(mark) ||
         (mark != nullptr && dladdr(mark, &file) != 0 && strstr(file.dli_fname, "/libopen_mpi.") &&
          strstr(library_path, "/libmpi"));
}

bool TryFindFunctions() {
  const auto find = []<typename Function>(Function*& function, const char* name) {
    function = Next<Function>(name).Get();
    return function != nullptr;
  };
  return find(library.group_rank, "PMPI_Group_rank") &&
         find(library.comm_test_inter, "PMPI_Comm_test_inter") &&
         find(library.comm_group, "PMPI_Comm_group") &&
         find(library.comm_remote_group, "PMPI_Comm_remote_group") &&
         find(library.group_size, "PMPI_Group_size") &&
         find(library.group_translate_ranks, "PMPI_Group_translate_ranks") &&
         find(library.group_free, "PMPI_Group_free") &&
         find(library.type_size_x, "PMPI_Type_size_x") &&
         find(library.type_get_true_extent_x, "PMPI_Type_get_true_extent_x") &&
         find(library.type_get_name, "PMPI_Type_get_name") &&
         find(library.query_thread, "PMPI_Query_thread") &&
         find(library.error_string, "PMPI_Error_string");
}

// The marks must be in the very library that does the work: a translation layer loads one of these
// behind an ABI of its own. Even under the standard ABI, a status and the handles of requests that
// were complete at once are each library's own.
bool TryDetect() {
  void* inside = FindNext("PMPI_Query_thread");
  Dl_info file{};
  if (inside == nullptr || dladdr(inside, &file) == 0 || !TryFindFunctions()) return false;
  const Extent extent = ExtentOf(inside);
  library.is_open_mpi = IsOpenMpi(extent, file.dli_fname);
  if (library.is_open_mpi) {
    library.request_empty = reinterpret_cast<Word>(FindFrom(inside, "ompi_request_empty"));
    library.first_complete_handle = library.request_empty;
    library.complete_handles = 1;
  }
  if (HasStandardAbi(extent)) {
    UseStandard();
    return library.is_open_mpi || extent.Contains(FindNext("MPIR_Err_return_comm"));
  }
  if (strstr(file.dli_fname, "libmpi_abi")) return false;
  if (library.is_open_mpi) return TryOpenMpi(inside);
  UseMpich();
  return extent.Contains(FindNext("MPIR_Dup_fn"));
}

void RecordVersion() {
  auto* get = Next<int(char*, int*)>("PMPI_Get_library_version").Get();
  char* text = get == nullptr ? nullptr : TryAllocate<char>(64 << 10);
  int length = 0;
  if (text != nullptr && get(text, &length) == 0) {
    text[strcspn(text, ",\n")] = '\0';
    std::replace(text, text + strlen(text), '\t', ' ');
    SetFact(fact::kMpiVersion, text);
  }
  free(text);
}

}  // namespace

bool DetectLibrary() {
  const bool known = TryDetect();
  library.handle_size = library.abi == MpiAbi::kMpich ? sizeof(uint32_t) : sizeof(Word);
  RecordVersion();
  SetFact(fact::kMpiAbi, known ? model::kMpiAbiNames[static_cast<size_t>(library.abi)] : "unknown");
  SetLayerFact(fact::kMpiLayer,
               known ? nullptr : "the MPI library's ABI is neither Open MPI's nor MPICH's");
  return known;
}

// Under the standard ABI, they point into an array of its built-in requests.
void FindCompleteHandlesOfMpich() {
  constexpr int kFirst = 0x6c000001;
  constexpr int kLast = 0x6c00000f;
  auto* from_int = Next<Word(int)>("PMPI_Request_fromint").Get();
  if (from_int == nullptr) return;
  const Word first = from_int(kFirst);
  const Word stride = from_int(kFirst + 1) - first;
  if (from_int(kLast) != first + (kLast - kFirst) * stride) return;
  library.first_complete_handle = first;
  library.complete_handles = (kLast - kFirst) * stride + 1;
  library.request_empty = first + stride;  // That of receives. Sends have the first.
}

ThreadLevel Library::ThreadLevelOf(int level) const {
  if (abi != MpiAbi::kStandard) return static_cast<ThreadLevel>(level);
  return static_cast<ThreadLevel>(std::bit_width(static_cast<uint32_t>(level) / 1024));
}

Reduction Library::ReductionOf(Word op) const {
  const auto* found = std::ranges::find(reductions, Handle(op));
  if (found == reductions.end()) return Reduction::kUser;
  return static_cast<Reduction>(static_cast<int>(Reduction::kMax) + (found - reductions.begin()));
}

bool Library::IsDatatype(Word handle) const {
  if (handle == datatype_null) return false;
  if (abi == MpiAbi::kStandard && handle >> 8 == datatype_null >> 8) return true;
  if (abi != MpiAbi::kMpich) return handle > 4096;
  // MPICH's top two bits say how it is stored, 0 being invalid, and the next four what it is.
  return handle >> 30 != 0 && (handle >> 26 & 0xf) == 3;
}

const char* Library::TypeName(Word handle) const {
  const auto* found = std::ranges::find(type_handles, handle);
  return found == type_handles.end() || handle == 0 ? nullptr
                                                    : kTypes[found - type_handles.begin()].name;
}

bool Library::IsArgumentError(int32_t code) const {
  constexpr std::array<std::string_view, 7> kNames = {"BUFFER", "COUNT", "TYPE", "RANK",
                                                      "ROOT",   "OP",    "ARG"};
  const char* name = ErrorName(code);
  return name != nullptr && std::ranges::count(kNames, name) != 0;
}

const char* Library::ErrorName(int32_t code) const {
  const model::MpiErrorClass* known = model::FindMpiErrorClass(abi, ErrorClassOf(code));
  return known != nullptr ? known->name : nullptr;
}

int32_t Library::CodeOfInternal(int32_t code) const {
  if (abi != MpiAbi::kStandard || !is_open_mpi) return code;
  const model::MpiErrorClass* known = model::FindMpiErrorClass(MpiAbi::kOpenMpi, code);
  return known != nullptr ? known->In(abi) : code;
}

}  // namespace uctrace::agent::mpi
