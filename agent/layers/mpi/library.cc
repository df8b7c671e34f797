#include "agent/layers/mpi/library.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <string_view>

#include "agent/runtime/allocate.h"
#include "agent/runtime/recording.h"
#include "agent/runtime/symbols.h"
#include "model/facts.h"

namespace uctrace::agent::mpi {

namespace {

struct ErrorClass {
  const char* name;
  int32_t open_mpi;
  int32_t mpich;
};

// clang-format off
constexpr ErrorClass kErrorClasses[] = {
    {"BUFFER", 1, 1}, {"COUNT", 2, 2}, {"TYPE", 3, 3}, {"TAG", 4, 4}, {"COMM", 5, 5},
    {"RANK", 6, 6}, {"REQUEST", 7, 19}, {"ROOT", 8, 7}, {"GROUP", 9, 8}, {"OP", 10, 9},
    {"TOPOLOGY", 11, 10}, {"DIMS", 12, 11}, {"ARG", 13, 12}, {"UNKNOWN", 14, 13},
    {"TRUNCATE", 15, 14}, {"OTHER", 16, 15}, {"INTERN", 17, 16}, {"IN_STATUS", 18, 17},
    {"PENDING", 19, 18}, {"ACCESS", 20, 20}, {"AMODE", 21, 21}, {"ASSERT", 22, 53},
    {"BAD_FILE", 23, 22}, {"BASE", 24, 46}, {"CONVERSION", 25, 23}, {"DISP", 26, 52},
    {"DUP_DATAREP", 27, 24}, {"FILE_EXISTS", 28, 25}, {"FILE_IN_USE", 29, 26}, {"FILE", 30, 27},
    {"INFO_KEY", 31, 29}, {"INFO_NOKEY", 32, 31}, {"INFO_VALUE", 33, 30}, {"INFO", 34, 28},
    {"IO", 35, 32}, {"KEYVAL", 36, 48}, {"LOCKTYPE", 37, 47}, {"NAME", 38, 33},
    {"NO_MEM", 39, 34}, {"NOT_SAME", 40, 35}, {"NO_SPACE", 41, 36}, {"NO_SUCH_FILE", 42, 37},
    {"PORT", 43, 38}, {"QUOTA", 44, 39}, {"READ_ONLY", 45, 40}, {"RMA_CONFLICT", 46, 49},
    {"RMA_SYNC", 47, 50}, {"SERVICE", 48, 41}, {"SIZE", 49, 51}, {"SPAWN", 50, 42},
    {"UNSUPPORTED_DATAREP", 51, 43}, {"UNSUPPORTED_OPERATION", 52, 44}, {"WIN", 53, 45},
    {"RMA_RANGE", 68, 55}, {"RMA_ATTACH", 69, 56}, {"RMA_FLAVOR", 70, 58}, {"RMA_SHARED", 71, 57}};
// clang-format on

struct PredefinedType {
  const char* name;
  const char* open_mpi;  // Follows "ompi_mpi_".
  uint32_t mpich;
};

// clang-format off
constexpr PredefinedType kTypes[] = {
    {"MPI_BYTE", "byte", 0x4c00010d}, {"MPI_CHAR", "char", 0x4c000101},
    {"MPI_INT", "int", 0x4c000405}, {"MPI_UNSIGNED", "unsigned", 0x4c000406},
    {"MPI_LONG", "long", 0x4c000807}, {"MPI_UNSIGNED_LONG", "unsigned_long", 0x4c000808},
    {"MPI_LONG_LONG", "long_long_int", 0x4c000809}, {"MPI_INT32_T", "int32_t", 0x4c000439},
    {"MPI_INT64_T", "int64_t", 0x4c00083a}, {"MPI_UINT64_T", "uint64_t", 0x4c00083e},
    {"MPI_FLOAT", "float", 0x4c00040a}, {"MPI_DOUBLE", "double", 0x4c00080b},
    {"MPI_C_DOUBLE_COMPLEX", "c_double_complex", 0x4c001041}, {"MPI_PACKED", "packed", 0x4c00010f},
    {"MPI_INTEGER", "integer", 0x4c00041b}, {"MPI_INTEGER4", "integer4", 0x4c000430},
    {"MPI_INTEGER8", "integer8", 0x4c000831}, {"MPI_REAL", "real", 0x4c00041c},
    {"MPI_REAL4", "real4", 0x4c000427}, {"MPI_REAL8", "real8", 0x4c000829},
    {"MPI_DOUBLE_PRECISION", "dblprec", 0x4c00081f}, {"MPI_COMPLEX", "cplex", 0x4c00081e},
    {"MPI_COMPLEX8", "complex8", 0x4c000828}, {"MPI_COMPLEX16", "complex16", 0x4c00102a},
    {"MPI_DOUBLE_COMPLEX", "dblcplex", 0x4c001022}, {"MPI_LOGICAL", "logical", 0x4c00041d},
    {"MPI_CHARACTER", "character", 0x4c00011a}, {"MPI_2INTEGER", "2integer", 0x4c000820},
    {"MPI_2REAL", "2real", 0x4c000821}, {"MPI_2DOUBLE_PRECISION", "2dblprec", 0x4c001023}};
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
  library.is_open_mpi = true;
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
  library.request_empty = reinterpret_cast<Word>(FindFrom(inside, "ompi_request_empty"));
  library.first_complete_handle = library.request_empty;
  library.complete_handles = 1;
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

// The name of the ABI, or null. The marks must be in the very library that does the work: a
// translation layer loads one of these behind an ABI of its own.
const char* TryDetect() {
  void* inside = FindNext("PMPI_Query_thread");
  Dl_info file{};
  // The libraries of MPI 5's standard ABI have the marks, too.
  if (inside == nullptr || dladdr(inside, &file) == 0 || strstr(file.dli_fname, "libmpi_abi") ||
      !TryFindFunctions()) {
    return nullptr;
  }
  const Extent extent = ExtentOf(inside);
  if (extent.Contains(FindNext("ompi_mpi_init"))) return TryOpenMpi(inside) ? "openmpi" : nullptr;
  if (!extent.Contains(FindNext("MPIR_Dup_fn"))) return nullptr;
  UseMpich();
  return "mpich";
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
  const char* abi_name = TryDetect();
  RecordVersion();
  SetFact(fact::kMpiAbi, abi_name ? abi_name : "unknown");
  SetLayerFact(fact::kMpiLayer,
               abi_name ? nullptr : "the MPI library's ABI is neither Open MPI's nor MPICH's");
  return abi_name != nullptr;
}

Reduction Library::ReductionOf(Word op) const {
  const auto* found = std::ranges::find(reductions, Handle(op));
  if (found == reductions.end()) return Reduction::kUser;
  return static_cast<Reduction>(static_cast<int>(Reduction::kMax) + (found - reductions.begin()));
}

bool Library::IsDatatype(Word handle) const {
  if (handle == datatype_null) return false;
  if (is_open_mpi) return handle > 4096;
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
  for (const ErrorClass& known : kErrorClasses) {
    if ((is_open_mpi ? known.open_mpi : known.mpich) == ErrorClassOf(code)) return known.name;
  }
  return nullptr;
}

}  // namespace uctrace::agent::mpi
