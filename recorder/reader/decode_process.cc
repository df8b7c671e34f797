// What the process noted of its signals, exceptions and output.
#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "recorder/reader/decoder.h"

namespace uctrace::recorder {
namespace {

using abi::Table;

const Chunk* FirstChunk(const Snapshot& snapshot, Table table) {
  const auto found = std::ranges::find(snapshot.chunks, table,
                                       [](const Chunk& chunk) { return chunk.header.table; });
  return found != snapshot.chunks.end() && found->size() > 0 ? &*found : nullptr;
}

// All zeroes if there is none.
template <typename Row>
Row RowOf(const Snapshot& snapshot, Table table, size_t index = 0) {
  const Chunk* chunk = FirstChunk(snapshot, table);
  return chunk != nullptr && index < chunk->size() ? RowAt<Row>(*chunk, index) : Row{};
}

void DecodeFault(Decoder& decoder) {
  const auto row = RowOf<abi::CrashRow>(decoder.snapshot(), Table::kCrash);
  // A note that is being written puts nothing else of the record in doubt.
  if ((row.sequence & 1) != 0 || row.signal == 0) return;
  decoder.process().fault = {.signal = row.signal,
                             .code = row.code,
                             .tid = row.tid,
                             .sender_pid = row.sender_pid,
                             .time = decoder.Time(row.time),
                             .address = row.fault_address,
                             .handler_returned = row.returned != 0,
                             .pc = row.registers[row.machine == abi::Machine::kAarch64 ? 32 : 16],
                             .arguments = FixedText(row.arguments)};
}

std::string DemangledType(const std::string& name) {
  const std::unique_ptr<char, decltype(&free)> plain(
      __cxxabiv1::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), free);
  return plain ? plain.get() : name;
}

void DecodeException(Decoder& decoder) {
  const auto row = RowOf<abi::ExceptionRow>(decoder.snapshot(), Table::kException);
  // A program that throws all the time has lost nothing if this row is caught changing.
  if ((row.sequence & 1) != 0 || row.state == abi::ExceptionState::kOver) return;
  model::Exception& exception = decoder.process().exception.Edit();
  exception = ExceptionOf(row);
  exception.time = decoder.Time(row.time);
  exception.stack = decoder.Site(row.stack);
  if (row.is_mangled != 0) exception.type = DemangledType(exception.type);
}

model::Output OutputOf(Decoder& decoder, size_t stream) {
  const auto row = RowOf<abi::OutputRow>(decoder.snapshot(), Table::kOutput, stream);
  const uint64_t size = std::min<uint64_t>(row.written, abi::kOutputBytes);
  std::string text(size, '\0');
  for (uint64_t i = 0; i < size; ++i)
    text[i] = row.text[(row.written - size + i) % sizeof row.text];
  if (row.written > size && text.find('\n') + 1 < size) text.erase(0, text.find('\n') + 1);
  const uint64_t since_signal = decoder.process().fault ? row.written - row.before_signal : 0;
  const size_t before_signal = text.size() - std::min<uint64_t>(since_signal, text.size());
  return {std::move(text), decoder.Time(row.time), before_signal};
}

std::span<const std::byte> BytesOf(const Snapshot& snapshot, Table table, size_t most) {
  const Chunk* chunk = FirstChunk(snapshot, table);
  if (chunk == nullptr) return {};
  return std::span(chunk->rows).first(std::min(most, chunk->rows.size()));
}

}  // namespace

model::SourceLocation LocationOf(const abi::ScriptFrame& frame) {
  return {FixedText(frame.function), FixedText(frame.file), frame.line};
}

model::Exception ExceptionOf(const abi::ExceptionRow& row) {
  return {.uncaught = row.state == abi::ExceptionState::kUncaught,
          .tid = row.tid,
          .call = row.call,
          .type = FixedText(row.type),
          .text = FixedText(row.text),
          .place = LocationOf(row.place)};
}

void DecodeProcessTables(Decoder& decoder) {
  const abi::Header& header = decoder.snapshot().header;
  model::Process& process = decoder.process();
  if (header.termination_time != 0) {
    process.termination = {decoder.Time(header.termination_time), header.termination_signal,
                           header.termination_sender};
  }
  if (header.bad_copy_time != 0) {
    process.bad_copy = {decoder.Time(header.bad_copy_time), header.bad_copy_address,
                        header.bad_copy_pid};
  }
  DecodeFault(decoder);
  DecodeException(decoder);
  if (FirstChunk(decoder.snapshot(), Table::kOutput) == nullptr) return;
  process.out = OutputOf(decoder, 0);
  process.err = OutputOf(decoder, 1);
}

std::optional<FaultContext> DecodeFaultContext(const Snapshot& snapshot) {
  const auto row = RowOf<abi::CrashRow>(snapshot, Table::kCrash);
  if (row.sequence == 0 || (row.sequence & 1) != 0) return std::nullopt;

  FaultContext context{.tid = row.tid};
  if (row.machine <= abi::Machine::kAarch64) context.machine = row.machine;
  std::ranges::copy(row.registers, context.registers.begin());
  context.stack_address = row.stack_address;
  const std::span<const std::byte> stack = BytesOf(snapshot, Table::kCrashStack, row.stack_bytes);
  context.stack.assign(stack.begin(), stack.end());
  const std::span<const std::byte> maps = BytesOf(snapshot, Table::kCrashMaps, row.maps_bytes);
  context.maps = std::string_view(reinterpret_cast<const char*>(maps.data()), maps.size());
  for (uint32_t i = 0; i < std::min(row.script_frames, abi::kMaxScriptFrames); ++i) {
    const auto frame = RowOf<abi::ScriptFrame>(snapshot, Table::kCrashScript, i);
    if (frame.line != 0) context.script.push_back(LocationOf(frame));
  }
  return context;
}

}  // namespace uctrace::recorder
