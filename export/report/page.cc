#include "export/report/page.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>

#include "export/report/report.h"

asm(".pushsection .rodata\n"
    "uctrace_report_page:\n"
#ifdef UCTRACE_REPORT_PAGE
    ".incbin \"" UCTRACE_REPORT_PAGE
    "\"\n"
#endif
    ".byte 0\n"
    ".popsection\n");
extern "C" [[gnu::visibility("hidden")]] const char uctrace_report_page[];

namespace uctrace::exports {

Status CheckReportIsBuilt() {
  if (uctrace_report_page[0] != 0) return Ok{};
  return Error{
      "this uctrace was built without npm, so it cannot write reports; install npm and "
      "build it again"};
}

namespace report {
namespace {

constexpr std::string_view kDataMark = "@DATA@";
constexpr int kLevel = 5;  // Higher ones take much longer, and gain a few per cent.

Result<std::string> Deflate(const std::vector<std::string_view>& parts) {
  z_stream stream{};
  if (deflateInit(&stream, kLevel) != Z_OK) return Error{"zlib has no memory"};
  std::string packed;
  std::array<char, 1 << 16> buffer;
  const auto run = [&](std::string_view input, int flush) {
    stream.next_in = reinterpret_cast<const Bytef*>(input.data());
    stream.avail_in = input.size();
    do {
      stream.next_out = reinterpret_cast<Bytef*>(buffer.data());
      stream.avail_out = buffer.size();
      deflate(&stream, flush);
      packed.append(buffer.data(), buffer.size() - stream.avail_out);
    } while (stream.avail_out == 0);
  };
  // A new block for each column gives it a Huffman code of its own.
  for (const std::string_view part : parts) run(part, Z_BLOCK);
  run("", Z_FINISH);
  deflateEnd(&stream);
  return packed;
}

void AppendBase64(std::string_view bytes, std::string& text) {
  constexpr char kDigits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const size_t count = std::min<size_t>(3, bytes.size() - at);
    uint32_t group = 0;
    for (size_t i = 0; i < count; ++i) group |= static_cast<uint8_t>(bytes[at + i]) << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i) text += i <= count ? kDigits[group >> (18 - 6 * i) & 63] : '=';
  }
}

}  // namespace

Result<std::string> FillPage(const std::vector<std::string_view>& parts) {
  const std::string_view blank = uctrace_report_page;
  const size_t mark = blank.find(kDataMark);
  if (mark == std::string_view::npos) return Error{"the report's page has no place for data"};
  const Result<std::string> packed = Deflate(parts);
  if (!packed) return packed.error();
  std::string page;
  page.reserve(blank.size() + packed->size() / 3 * 4);
  page += blank.substr(0, mark);
  AppendBase64(*packed, page);
  page += blank.substr(mark + kDataMark.size());
  return page;
}

}  // namespace report
}  // namespace uctrace::exports
