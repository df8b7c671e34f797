// MPI's three ABIs, and how each numbers the error classes.
#pragma once

#include <array>
#include <cstdint>

namespace uctrace::model {

enum class MpiAbi : uint8_t { kOpenMpi, kMpich, kStandard };

inline constexpr std::array kMpiAbiNames = {"openmpi", "mpich", "standard"};

struct MpiErrorClass {
  const char* name;  // Without "MPI_ERR_".
  std::array<int32_t, kMpiAbiNames.size()> numbers;

  constexpr int32_t In(MpiAbi abi) const { return numbers[static_cast<uint8_t>(abi)]; }
};

// clang-format off
inline constexpr MpiErrorClass kMpiErrorClasses[] = {
    {"BUFFER", {1, 1, 1}}, {"COUNT", {2, 2, 2}}, {"TYPE", {3, 3, 3}}, {"TAG", {4, 4, 4}},
    {"COMM", {5, 5, 5}}, {"RANK", {6, 6, 6}}, {"REQUEST", {7, 19, 7}}, {"ROOT", {8, 7, 8}},
    {"GROUP", {9, 8, 9}}, {"OP", {10, 9, 10}}, {"TOPOLOGY", {11, 10, 11}}, {"DIMS", {12, 11, 12}},
    {"ARG", {13, 12, 13}}, {"UNKNOWN", {14, 13, 14}}, {"TRUNCATE", {15, 14, 15}},
    {"OTHER", {16, 15, 16}}, {"INTERN", {17, 16, 17}}, {"IN_STATUS", {18, 17, 19}},
    {"PENDING", {19, 18, 18}}, {"ACCESS", {20, 20, 20}}, {"AMODE", {21, 21, 21}},
    {"ASSERT", {22, 53, 22}}, {"BAD_FILE", {23, 22, 23}}, {"BASE", {24, 46, 24}},
    {"CONVERSION", {25, 23, 25}}, {"DISP", {26, 52, 26}}, {"DUP_DATAREP", {27, 24, 27}},
    {"FILE_EXISTS", {28, 25, 28}}, {"FILE_IN_USE", {29, 26, 29}}, {"FILE", {30, 27, 30}},
    {"INFO_KEY", {31, 29, 31}}, {"INFO_NOKEY", {32, 31, 32}}, {"INFO_VALUE", {33, 30, 33}},
    {"INFO", {34, 28, 34}}, {"IO", {35, 32, 35}}, {"KEYVAL", {36, 48, 36}},
    {"LOCKTYPE", {37, 47, 37}}, {"NAME", {38, 33, 38}}, {"NO_MEM", {39, 34, 39}},
    {"NOT_SAME", {40, 35, 40}}, {"NO_SPACE", {41, 36, 41}}, {"NO_SUCH_FILE", {42, 37, 42}},
    {"PORT", {43, 38, 43}}, {"QUOTA", {44, 39, 44}}, {"READ_ONLY", {45, 40, 45}},
    {"RMA_CONFLICT", {46, 49, 47}}, {"RMA_SYNC", {47, 50, 50}}, {"SERVICE", {48, 41, 51}},
    {"SIZE", {49, 51, 52}}, {"SPAWN", {50, 42, 53}}, {"UNSUPPORTED_DATAREP", {51, 43, 54}},
    {"UNSUPPORTED_OPERATION", {52, 44, 55}}, {"WIN", {53, 45, 56}}, {"RMA_RANGE", {68, 55, 48}},
    {"RMA_ATTACH", {69, 56, 46}}, {"RMA_FLAVOR", {70, 58, 57}}, {"RMA_SHARED", {71, 57, 49}}};
// clang-format on

// MPICH's codes also hold the place of their message.
constexpr int32_t MpiErrorClassOf(int32_t code, bool is_open_mpi) {
  return is_open_mpi ? code : code & 0x7f;
}

constexpr const MpiErrorClass* FindMpiErrorClass(MpiAbi abi, int32_t number) {
  for (const MpiErrorClass& known : kMpiErrorClasses) {
    if (known.In(abi) == number) return &known;
  }
  return nullptr;
}

}  // namespace uctrace::model
