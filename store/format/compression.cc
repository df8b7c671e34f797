#include "store/format/compression.h"

#include <zstd.h>

#include <memory>

#include "store/file.h"

namespace uctrace::store {
namespace {

constexpr int kFastLevel = 1;
constexpr int kTightLevel = 16;
constexpr size_t kLargestTight = 256 << 10;  // That takes a tenth of a second.

}  // namespace

Result<std::string> Compress(std::string_view bytes, Packing packing) {
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  if (!context) return Error{"not enough memory to compress it", ErrorCode::kNoMemory};
  const bool tight = packing == Packing::kTight && bytes.size() <= kLargestTight;
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, tight ? kTightLevel : kFastLevel);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  std::string frame(ZSTD_compressBound(bytes.size()), '\0');
  const size_t size =
      ZSTD_compress2(context.get(), frame.data(), frame.size(), bytes.data(), bytes.size());
  if (ZSTD_isError(size) != 0) return Within("cannot compress it", {ZSTD_getErrorName(size)});
  frame.resize(size);
  return frame;
}

Result<std::string> Decompress(std::string_view frame, uint64_t size) {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  if (!context) return Error{"not enough memory to decompress it", ErrorCode::kNoMemory};
  std::string bytes(size, '\0');
  const size_t got =
      ZSTD_decompressDCtx(context.get(), bytes.data(), bytes.size(), frame.data(), frame.size());
  if (ZSTD_isError(got) != 0) return Within("corrupt", {ZSTD_getErrorName(got)});
  if (got != size) return Error{"corrupt: a section has the wrong size"};
  return bytes;
}

}  // namespace uctrace::store
