#include "recorder/reader/decoder.h"

namespace uctrace::recorder {

void DecodeUcxTables(Decoder& decoder) {
  model::Process& process = decoder.process();
  const TableView interfaces = decoder.View<abi::InterfaceRow>(abi::Table::kInterfaces);
  interfaces.ForEach<abi::InterfaceRow>([&](const abi::InterfaceRow& row, uint32_t /*thread*/) {
    process.interfaces.push_back({decoder.String(row.transport), decoder.String(row.device),
                                  decoder.String(row.domain), row.address});
  });
  process.uct_endpoints.reserve(decoder.uct_endpoints().size() + 1);
  decoder.uct_endpoints().ForEach<abi::UctEndpointRow>(
      [&](const abi::UctEndpointRow& row, uint32_t /*thread*/) {
        process.uct_endpoints.push_back(
            {decoder.Index(interfaces, row.interface), row.error, row.address, row.remote_address});
      });
  decoder.ucp_endpoints().ForEach<abi::UcpEndpointRow>(
      [&](const abi::UcpEndpointRow& row, uint32_t /*thread*/) {
        process.ucp_endpoints.push_back(
            {decoder.Index(decoder.uct_endpoints(), row.uct_endpoint), row.error});
      });
  decoder.View<abi::HandlerRow>(abi::Table::kHandlers)
      .ForEach<abi::HandlerRow>([&](const abi::HandlerRow& row, uint32_t /*thread*/) {
        process.handlers.push_back({row.id, decoder.String(row.name), row.function});
      });
  const TableView traffic = decoder.View<abi::TrafficRow>(abi::Table::kTraffic);
  process.traffic.reserve(traffic.size());
  traffic.ForEach<abi::TrafficRow>([&](const abi::TrafficRow& row, uint32_t /*thread*/) {
    process.traffic.push_back({decoder.Index(decoder.uct_endpoints(), row.endpoint),
                               decoder.Op(row.op), row.count, row.bytes, row.retries, row.errors,
                               decoder.Checked(row.memory, MemoryKind::kPinnedHost),
                               decoder.Gpu(row.gpu)});
  });
}

}  // namespace uctrace::recorder
